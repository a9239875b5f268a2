#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "taper/compiler/graph/graph.h"
#include "taper/compiler/schedule/stage.h"
#include "taper/core/base/export.h"

namespace taper::detail::schedule {

/// One call of `Lowering::write`.
struct WriteNest {
  Lowering::Nest nest;
  std::function<Lowering::Store(Lowering&, const Index&)> element;
};

/// What a Write primitive does.
struct Writes {
  Tensor base;  // Undefined if the nests cover the result.
  std::vector<WriteNest> nests;
};

TAPER_API Writes writes_of(const Node& node);

/// Collects the loops and the code that primitives describe. A subclass says what a load means.
class TAPER_API LoopBody : public Lowering {
 public:
  /// Opens a loop for each extent other than 1, and returns the point that they run over.
  Index open_loops(const Shape& extents, const Dims& serial = {});

  /// An element of the result of a Map, Reduce or View node.
  loop::Expr compute(const Node& node, const Index& at);
  /// The same for a Reduce node of constant extents, with its terms written out and no loop.
  loop::Expr compute_unrolled(const Node& node, const Index& at);
  /// What one of a Write node's nests stores at a point.
  Store compute(const Node& node, const WriteNest& write, const Index& at);
  /// Opens the loops of one of a Write node's nests, and gives what they store.
  Store compute(const Node& node, const WriteNest& write);

  const Loops& loops() const { return loops_; }
  bool has_no_points() const { return has_no_points_; }
  const std::vector<CheckError>& checks() const { return checks_; }

  loop::Builder& builder() final { return builder_; }
  const TensorType& result_type() const final { return type_of(node_->results.front()); }
  void check(const loop::Expr& condition, const CheckError& error, const loop::Expr& first,
             const loop::Expr& second) final;
  SymInt reduction_axis(const SymInt& extent) final;
  loop::Expr reduce(loop::Reduction reduction, const loop::Expr& value) final;
  void start_from(const Tensor& base) final { writes_.base = base; }
  void write(const Nest& nest, std::function<Store(Lowering&, const Index&)> element) final;
  loop::Expr scan(loop::Reduction reduction, const loop::Expr& value) final;

 private:
  friend Writes writes_of(const Node& node);

  /// The state of `compute_unrolled`, which lowers its node once for each term.
  struct Unrolling {
    int64_t term = 0;
    int64_t terms = 1;  // Of the axes that this term has opened so far.
    std::optional<loop::Expr> total;
  };

  loop::Expr lower(const Node& node, const Index& at, Unrolling* unrolling);
  bool may_contract(const loop::Expr& term) const;
  SymInt open_loop(const SymInt& extent, bool is_serial);
  loop::Expr accumulate(loop::Op op, loop::Reduction reduction, const loop::Expr& value);

  loop::Builder builder_;
  const Node* node_ = nullptr;
  Unrolling* unrolling_ = nullptr;
  Loops loops_;
  bool has_no_points_ = false;
  std::vector<CheckError> checks_;
  Writes writes_;
};

}  // namespace taper::detail::schedule
