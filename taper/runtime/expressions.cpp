#include "taper/runtime/expressions.h"

#include <algorithm>

#include "taper/core/base/fail.h"
#include "taper/core/symbolic/algebra.h"

namespace taper::detail::runtime {

Words evaluate_slots(const Formulas& formulas, std::span<const Word> symbols) {
  Words slots(symbols.begin(), symbols.end());
  slots.resize(formulas.slot_count);
  formulas.run(slots);
  return slots;
}

Expressions Expressions::of(std::span<const Scalar> symbols, std::span<const Scalar> expressions) {
  Evaluator evaluator(symbols);
  std::vector<size_t> slots;
  for (const Scalar& expression : expressions) slots.push_back(evaluator.add(expression));
  return {evaluator.formulas(), std::move(slots)};
}

Expressions Expressions::of(std::span<const Scalar> symbols, std::span<const SymBool> conditions) {
  return of(symbols, std::vector<Scalar>(conditions.begin(), conditions.end()));
}

Words Expressions::evaluate(std::span<const Word> symbols) const {
  const Words all = evaluate_slots(formulas, symbols);
  Words values;
  for (const size_t slot : slots) values.push_back(all[slot]);
  return values;
}

bool Expressions::all_hold(std::span<const Word> symbols) const {
  try {
    return slots.empty() || std::ranges::count(evaluate(symbols), 0) == 0;
  } catch (const ValueError&) {
    return false;
  }
}

ExpressionText ExpressionText::of(const Scalar& expression, Evaluator& evaluator) {
  ExpressionText result{taper::to_string(expression)};
  for (const Scalar& symbol : symbols_of(expression))
    result.symbols.push_back({taper::to_string(symbol), symbol.dtype(), evaluator.add(symbol)});
  return result;
}

std::string ExpressionText::values(std::span<const Word> slots, std::string_view relation,
                                   std::string_view separator) const {
  std::string facts;
  for (const auto& [name, dtype, slot] : symbols) {
    facts += fmt::format("{}{}{}{}", facts.empty() ? "" : separator, name, relation,
                         Scalar(dtype, SymValue(slots[slot])));
  }
  return facts;
}

}  // namespace taper::detail::runtime
