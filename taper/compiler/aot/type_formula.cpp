#include "taper/compiler/aot/type_formula.h"

#include "taper/core/base/fail.h"
#include "taper/core/symbolic/algebra.h"
#include "taper/core/symbolic/ragged.h"

namespace taper::detail {
namespace {

/// The sizes, then the strides, then the offset.
SymInt& field_at(TensorType& type, size_t position) {
  const size_t rank = type.sizes.size();
  if (position < rank) return type.sizes[position];
  return position < 2 * rank ? type.strides[position - rank] : type.offset;
}

}  // namespace

void TypeFormula::link(Evaluator& evaluator) {
  const std::optional<SymInt> ragged = ragged_size_in(type_.sizes);
  for (size_t position = 0; position <= 2 * type_.sizes.size(); ++position) {
    SymInt& value = field_at(type_, position);
    if (has_ragged_size(value)) {
      const std::optional<SymInt> factor =
          ragged ? linear_coefficient(value, *ragged) : std::nullopt;
      if (!factor)
        fail<TraceError>("a wrapper's layout has {}, which is no multiple of its ragged size",
                         value);
      ragged_factors_.push_back({position, evaluator.add(*factor)});
      value -= *factor * *ragged;
    }
    if (!value.is_constant())
      computed_.push_back({position, evaluator.add(std::exchange(value, 0))});
  }
}

TensorType TypeFormula::evaluate(std::span<const Word> slots, const SymInt& ragged) const {
  TensorType result = type_;
  for (const auto& [position, slot] : computed_) field_at(result, position) = slots[slot];
  for (const auto& [position, slot] : ragged_factors_)
    field_at(result, position) += ragged * slots[slot];
  return result;
}

}  // namespace taper::detail
