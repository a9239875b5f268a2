#pragma once

// How a primitive's work can be shared between ranks. This is read off its loops, so a new
// primitive needs no rule.

#include <optional>
#include <vector>

#include "taper/compiler/graph/graph.h"
#include "taper/core/loop/kernel.h"
#include "taper/distributed/placement.h"

namespace taper::detail {

/// One way to cut a call into independent parts.
struct Split {
  /// Shard or Replicate, for each tensor argument.
  distributed::Placements operands;
  /// Shard, or Partial if a reduction is cut. It holds for every result.
  distributed::Placement result;
  /// Sizes that the number of parts must divide.
  Shape must_divide;
};

class ShardingRule {
 public:
  /// Only the types of the tensors count.
  ShardingRule(const Operator& op, Arguments arguments);

  /// The split that cuts this dimension of this operand, if there is one.
  std::optional<Split> split_along(size_t operand, int64_t dim) const;

  /// Whether running the call on each rank's terms of the marked operands gives terms of the
  /// result.
  bool commutes_with(distributed::ReduceOp op, const std::vector<bool>& is_partial) const;

 private:
  struct Load {
    size_t operand = 0;
    Index at;
  };
  /// One loop nest. In its code, a load's buffer is the number of the operand.
  struct LoopNest {
    std::vector<Load> loads;
    std::vector<loop::Instruction> code;
    Index stored_at;
    loop::ValueId value = loop::no_value;
    /// The loops that may run in any order, and those of a Reduce primitive.
    std::vector<loop::Axis> parallel;
    std::vector<loop::Axis> reduced;
  };
  class Reader;

  const std::vector<LoopNest>& nests() const;
  std::optional<Split> split_of_broadcast(size_t operand, int64_t dim) const;
  std::optional<Split> split_of_reshape(int64_t dim) const;
  std::optional<Split> split_of_attention(size_t operand, int64_t dim) const;
  std::optional<Split> split_of_result(int64_t dim) const;
  std::optional<Split> split_of_reduction(const loop::Axis& axis) const;
  bool follow_axis(const LoopNest& nest, const loop::Axis& axis,
                   std::vector<std::optional<distributed::Placement>>& operands) const;
  bool shape_rule_allows(const Split& split) const;

  Node node_;
  Tensors operands_;
  mutable std::optional<std::vector<LoopNest>> nests_;
  /// The operand that a Write primitive's result starts as.
  mutable std::optional<size_t> base_;
};

/// The arguments of one rank's part of a call, given its tensors and the sizes of its result.
ArgumentList local_arguments(const Operator& op, Arguments arguments, const Tensors& operands,
                             const Shape& result_sizes);

}  // namespace taper::detail
