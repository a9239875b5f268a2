#pragma once

#include <unordered_map>

#include "taper/backends/cpu/codegen/vector_builder.h"
#include "taper/core/symbolic/algebra.h"

namespace taper::detail::cpu {

/// The lanes of the current step.
struct LaneStep {
  SymInt symbol;  // Of the axis. Its definition is the position of the first lane.
  int width = 1;
  Value* mask = nullptr;  // Null if all lanes are active.
};

/// Emits symbolic expressions, and the loads and stores that they address.
class VectorIndexer {
 public:
  explicit VectorIndexer(VectorBuilder& ir) : ir_(ir) {}

  /// Gives `symbol` a value that is fixed inside `depth` loops.
  void define(const Scalar& symbol, Value* value, int depth);

  const LaneStep& lanes() const { return lanes_; }
  void set_lanes(LaneStep lanes) { lanes_ = std::move(lanes); }

  /// A scalar if the expression is the same in all lanes. Never traps.
  Value* evaluate(const Scalar& expression);

  Value* load(Value* buffer, DType type, const SymInt& index);
  /// Fetches what the same load will read when the lanes have moved on, if it is contiguous.
  void prefetch_next_step(Value* buffer, DType type, const SymInt& index);
  void store(Value* buffer, DType type, const SymInt& index, Value* value, bool is_streamed);

 private:
  enum class Which : uint8_t { FirstLane, EachLane };
  struct Definition {
    Value* value = nullptr;
    int depth = 0;
  };
  struct Address {
    Value* pointer = nullptr;  // A vector for a gather or scatter.
    bool is_contiguous = false;
  };

  int depth_of(const SymInt& value) const;
  bool has_varying_binding(const SymInt& value) const;
  bool is_varying(const SymInt& value) const;
  std::optional<SymInt> lane_stride(const SymInt& value) const;

  Value* emit_sum(const SymInt& value, Which which);
  Value* emit_atom(const SymInt& value, Which which);
  Value* emit_division(const Atom& atom, Value* a, Value* b);
  Value* load_every_other(Value* buffer, DType type, const SymInt& index);
  Address locate(Value* buffer, llvm::Type* element, const SymInt& index);

  VectorBuilder& ir_;
  std::unordered_map<Scalar, Definition, Structural, Structural> definitions_;
  LaneStep lanes_;
};

}  // namespace taper::detail::cpu
