#include "taper/backends/cuda/codegen/slot_indexer.h"

#include <algorithm>

namespace taper::detail::cuda {

Slots map_slots(llvm::ArrayRef<const Slots*> inputs, llvm::function_ref<Value*(size_t)> compute) {
  size_t count = 1;
  for (const Slots* input : inputs) count = std::max(count, input->size());
  Slots results = {compute(0)};
  for (size_t slot = 1; slot < count; ++slot) {
    const bool repeats = std::ranges::all_of(inputs, [&](const Slots* input) {
      return in_slot(*input, slot) == in_slot(*input, slot - 1);
    });
    results.push_back(repeats ? results.back() : compute(slot));
  }
  return results;
}

SlotIndexer::SlotIndexer(GpuBuilder& ir, bool is_narrow)
    : ir_(ir), position_type_(ir.getIntNTy(is_narrow ? 32 : 64)), scalars_(ir) {}

void SlotIndexer::set_multiplier(const SymInt& extent, Value* multiplier) {
  multipliers_[extent] = position(multiplier);
}

// kernel_image.cpp has the other half. The dividend's top bit is clear, so the sum cannot overflow.
Value* SlotIndexer::divide(Value* dividend, const SymInt& extent) {
  if (extent.is_constant())
    return ir_.CreateUDiv(dividend, position(std::max<int64_t>(extent.value(), 1)));
  const unsigned bits = position_type_->getBitWidth();
  llvm::Type* twice = ir_.getIntNTy(2 * bits);
  Value* product = ir_.CreateMul(ir_.CreateZExt(dividend, twice),
                                 ir_.CreateZExt(multipliers_.at(extent), twice));
  Value* high = position(ir_.CreateLShr(product, bits));
  Value* largest = ir_.CreateSub(evaluate_positions(extent).front(), position(1));
  Value* shift = ir_.CreateSub(
      position(bits), ir_.CreateBinaryIntrinsic(llvm::Intrinsic::ctlz, largest, ir_.getFalse()));
  return ir_.CreateLShr(ir_.CreateAdd(high, dividend), shift);
}

void SlotIndexer::locate(const std::vector<loop::Axis>& axes, llvm::ArrayRef<Value*> starts,
                         int lanes) {
  Slots rests(starts);
  for (size_t i = axes.size(); i-- > 0;) {
    Slots coordinates;
    for (Value*& rest : rests) {
      Value* coordinate = rest;
      if (i > 0) {
        rest = divide(rest, axes[i].extent);
        coordinate = ir_.CreateSub(coordinate,
                                   ir_.CreateMul(rest, evaluate_positions(axes[i].extent).front()));
      }
      Value* first = ir_.CreateZExt(coordinate, ir_.getInt64Ty());
      for (int lane = 0; lane < lanes; ++lane) {
        const bool moves = lane > 0 && i + 1 == axes.size();
        coordinates.push_back(moves ? ir_.CreateAdd(first, ir_.int64(lane)) : first);
      }
    }
    define(axes[i].symbol, std::move(coordinates));
  }
}

Slots SlotIndexer::for_each_slot(const Scalar& expression, llvm::function_ref<Value*()> compute) {
  const std::vector<Scalar> symbols = symbols_of(expression);
  llvm::SmallVector<const Slots*> inputs;
  for (const Scalar& symbol : symbols) inputs.push_back(&definition(symbol));
  return map_slots(inputs, [&](size_t slot) {
    for (size_t i = 0; i < symbols.size(); ++i)
      scalars_.define(symbols[i], in_slot(*inputs[i], slot), 0);
    return compute();
  });
}

Slots SlotIndexer::evaluate(const Scalar& expression) {
  return for_each_slot(expression, [&] { return scalars_.evaluate(expression); });
}

// Sums and products may wrap on the way. The operands of divisions and comparisons keep 64 bits.
Slots SlotIndexer::evaluate_positions(const SymInt& expression) {
  const std::vector<Term> terms = terms_of(expression);
  return for_each_slot(expression, [&] {
    Value* sum = position(int64_t{0});
    for (const Term& term : terms) {
      Value* product = position(ir_.int64(term.coefficient));
      for (const SymInt& atom : term.atoms) {
        product = ir_.CreateMul(position(scalars_.evaluate(atom)), product);
      }
      sum = ir_.CreateAdd(product, sum);
    }
    return sum;
  });
}

}  // namespace taper::detail::cuda
