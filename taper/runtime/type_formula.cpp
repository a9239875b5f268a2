#include "taper/runtime/type_formula.h"

#include "taper/core/base/fail.h"
#include "taper/core/symbolic/algebra.h"
#include "taper/core/symbolic/ragged.h"

namespace taper::detail::runtime {
namespace {

/// The sizes, then the strides, then the offset.
SymInt& field_at(TensorType& type, size_t position) {
  const size_t rank = type.sizes.size();
  if (position < rank) return type.sizes[position];
  return position < 2 * rank ? type.strides[position - rank] : type.offset;
}

}  // namespace

TypeFormula TypeFormula::of(TensorType type, Evaluator& evaluator) {
  TypeFormula formula;
  const std::optional<SymInt> ragged = ragged_size_in(type.sizes);
  for (size_t position = 0; position <= 2 * type.sizes.size(); ++position) {
    SymInt& value = field_at(type, position);
    if (has_ragged_size(value)) {
      const std::optional<SymInt> factor =
          ragged ? linear_coefficient(value, *ragged) : std::nullopt;
      if (!factor)
        fail<TraceError>("a wrapper's layout has {}, which is no multiple of its ragged size",
                         value);
      formula.ragged_factors.push_back({position, evaluator.add(*factor)});
      value -= *factor * *ragged;
    }
    if (!value.is_constant())
      formula.computed.push_back({position, evaluator.add(std::exchange(value, 0))});
  }
  formula.constants = std::move(type);
  return formula;
}

TensorType TypeFormula::evaluate(std::span<const Word> slots, const SymInt& ragged) const {
  TensorType result = constants;
  for (const auto& [position, slot] : computed) field_at(result, position) = slots[slot];
  for (const auto& [position, slot] : ragged_factors)
    field_at(result, position) += ragged * slots[slot];
  return result;
}

}  // namespace taper::detail::runtime
