#pragma once

#include "taper/compiler/fx/argument.h"
#include "taper/compiler/graph/graph.h"

namespace taper::detail {

/// The symbol whose value follows from that of `size`, if it has just one and is linear in it.
std::optional<Scalar> symbol_given_by(const SymInt& size);

/// What a graph's symbols stand for in one run: numbers, or inside a trace, its expressions.
class SymbolValues {
 public:
  bool knows(const Scalar& expression) const;
  /// Throws ValueError if a symbol has no value.
  Scalar evaluate(const Scalar& expression) const;

  /// Throws ValueError if the value has another dtype, or is outside the symbol's range.
  void bind(const Scalar& symbol, const Scalar& value);
  /// Binds the symbols that have no value yet and that the sizes of `actual` give.
  void learn(const fx::Type& type, const fx::Argument& actual);
  /// Whether `actual` has the type, as far as its symbols have values.
  bool fits(const fx::Type& type, const fx::Argument& actual) const;

  /// The values of just these symbols, as far as they have one.
  SymbolValues only(const std::vector<Scalar>& symbols) const;

 private:
  void solve(const Shape& expressions, const Shape& actual);

  SymbolMap<Scalar> values_;
};

}  // namespace taper::detail
