#pragma once

#include <unordered_map>

#include "taper/backends/cpu/codegen/vector_indexer.h"
#include "taper/backends/cuda/codegen/gpu_builder.h"

namespace taper::detail::cuda {

/// A value in each of a thread's slots, with the lanes of a step adjacent, or one for them all.
using Slots = llvm::SmallVector<Value*, 4>;

inline Value* in_slot(const Slots& slots, size_t slot) {
  return slots[slots.size() == 1 ? 0 : slot];
}

/// Calls `compute(slot)` for each slot whose `inputs` differ from those of the one before.
Slots map_slots(llvm::ArrayRef<const Slots*> inputs, llvm::function_ref<Value*(size_t)> compute);

/// Emits symbolic expressions for each slot. *Positions* are integers of 32 or 64 bits, as chosen.
class SlotIndexer {
 public:
  SlotIndexer(GpuBuilder& ir, bool is_narrow);

  Value* position(int64_t number) { return llvm::ConstantInt::getSigned(position_type_, number); }
  /// From an integer that is not negative, or of which only the low bits matter.
  Value* position(Value* integer) { return ir_.CreateZExtOrTrunc(integer, position_type_); }

  /// In the symbol's own type.
  void define(const Scalar& symbol, Slots values) { symbols_[symbol] = std::move(values); }
  const Slots& definition(const Scalar& symbol) const { return symbols_.at(symbol); }
  /// Lets `locate` divide by a run-time extent with a multiplication.
  void set_multiplier(const SymInt& extent, Value* multiplier);

  /// Defines the axes' symbols. Each step starts at a row-major position among their points, and
  /// its lanes follow along the last axis.
  void locate(const std::vector<loop::Axis>& axes, llvm::ArrayRef<Value*> starts, int lanes);

  /// In the expression's own type.
  Slots evaluate(const Scalar& expression);
  /// As positions. The result must fit, but the terms need not.
  Slots evaluate_positions(const SymInt& expression);

 private:
  Slots for_each_slot(const Scalar& expression, llvm::function_ref<Value*()> compute);
  Value* divide(Value* dividend, const SymInt& extent);

  GpuBuilder& ir_;
  llvm::IntegerType* position_type_;
  cpu::VectorIndexer scalars_;
  std::unordered_map<Scalar, Slots, Structural, Structural> symbols_;
  std::unordered_map<Scalar, Value*, Structural, Structural> multipliers_;
};

}  // namespace taper::detail::cuda
