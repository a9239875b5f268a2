#include "taper/compiler/fx/symbol_values.h"

#include <algorithm>

#include "taper/core/base/fail.h"
#include "taper/core/symbolic/expect.h"

namespace taper::detail {
namespace {

const fx::Type& element_type(const fx::Type& container, size_t position) {
  return container.elements()[container.is_variadic() ? 0 : position];
}

bool has_length_of(const fx::Type& container, const fx::Argument& actual) {
  return actual.kind() == fx::Argument::Kind::List &&
         (container.is_variadic() || container.elements().size() == actual.list().size());
}

}  // namespace

std::optional<Scalar> symbol_given_by(const SymInt& size) {
  if (size.is_constant()) return std::nullopt;
  const std::vector<Scalar> symbols = symbols_of(size);
  if (symbols.size() != 1) return std::nullopt;
  const std::optional<SymInt> factor = linear_coefficient(size, symbols[0].to_int());
  return factor && factor->is_constant() ? std::optional(symbols[0]) : std::nullopt;
}

bool SymbolValues::knows(const Scalar& expression) const {
  return expression.is_constant() ||
         std::ranges::all_of(symbols_of(expression),
                             [&](const Scalar& symbol) { return values_.contains(symbol); });
}

Scalar SymbolValues::evaluate(const Scalar& expression) const {
  if (expression.is_constant()) return expression;
  return substitute(expression, [&](const Scalar& symbol) {
    const auto found = values_.find(symbol);
    if (found == values_.end())
      fail<ValueError>("{} has no value: it is not a size of an input, nor an input", symbol);
    return std::optional(found->second);
  });
}

void SymbolValues::bind(const Scalar& symbol, const Scalar& value) {
  if (value.dtype() != symbol.dtype() && !is_floating(symbol.dtype()))
    fail<ValueError>("{} is {}, but must be {}", symbol, value, symbol.dtype());
  if (symbol.dtype() == DType::Int64) {
    const auto [lower, upper] = range_of(symbol.to_int());
    const Range all;
    if ((lower != all.lower && !expect(value.to_int() >= lower, Fault::Value)) ||
        (upper != all.upper && !expect(value.to_int() <= upper, Fault::Value))) {
      fail<ValueError>("{} is {}, outside its range [{}, {}]", symbol, value, lower,
                       upper == all.upper ? "inf" : std::to_string(upper));
    }
  }
  values_.insert_or_assign(symbol, is_floating(symbol.dtype()) ? value.to_float() : value);
}

void SymbolValues::solve(const Shape& expressions, const Shape& actual) {
  for (size_t d = 0; d < expressions.size(); ++d) {
    const std::optional<Scalar> symbol = symbol_given_by(expressions[d]);
    if (!symbol || values_.contains(*symbol)) continue;
    const SymInt factor = *linear_coefficient(expressions[d], symbol->to_int());
    bind(*symbol, (actual[d] - (expressions[d] - (factor * symbol->to_int()))) / factor);
  }
}

void SymbolValues::learn(const fx::Type& type, const fx::Argument& actual) {
  if (type.has_layout() && actual.kind() == fx::Argument::Kind::Tensor) {
    const Tensor tensor = actual.tensor();
    if (tensor.dim() == std::ssize(type.sizes())) solve(type.sizes(), tensor.sizes());
  } else if (!type.elements().empty() && has_length_of(type, actual)) {
    for (size_t i = 0; i < actual.list().size(); ++i)
      learn(element_type(type, i), actual.list()[i]);
  }
}

bool SymbolValues::fits(const fx::Type& type, const fx::Argument& actual) const {
  using Held = fx::Argument::Kind;
  const auto is_number = [&](DType dtype) {
    return actual.kind() == Held::Number && actual.number().dtype() == dtype;
  };
  const auto is_size = [&](const SymInt& expression, const SymInt& size) {
    return !knows(expression) || expect(evaluate(expression).to_int() == size);
  };
  switch (type.kind()) {
    case fx::Type::Kind::Any: return true;
    case fx::Type::Kind::Bool: return is_number(DType::Bool);
    case fx::Type::Kind::Int: return is_number(DType::Int64);
    case fx::Type::Kind::Float: return is_number(DType::Float64);
    case fx::Type::Kind::Object: return actual.kind() >= Held::Function;
    case fx::Type::Kind::Tensor:
      return actual.kind() == Held::Tensor &&
             (!type.has_layout() ||
              (actual.tensor().dtype() == type.dtype() &&
               std::ranges::equal(type.sizes(), actual.tensor().sizes(), is_size)));
    case fx::Type::Kind::List:
    case fx::Type::Kind::Tuple: break;
  }
  if (!has_length_of(type, actual)) return false;
  for (size_t i = 0; i < actual.list().size(); ++i) {
    if (!fits(element_type(type, i), actual.list()[i])) return false;
  }
  return true;
}

SymbolValues SymbolValues::only(const std::vector<Scalar>& symbols) const {
  SymbolValues some;
  for (const Scalar& symbol : symbols) {
    if (const auto found = values_.find(symbol); found != values_.end())
      some.values_.insert(*found);
  }
  return some;
}

}  // namespace taper::detail
