#pragma once

// Symbolic expressions in the forms that outlive their symbols: as formulas, and as text.

#include <span>
#include <string>
#include <vector>

#include "taper/core/base/small_vector.h"
#include "taper/core/symbolic/evaluator.h"

namespace taper::detail {

using Words = SmallVector<Word, 16>;

namespace runtime {

/// The values of the symbols, followed by those of all formulas.
Words evaluate_slots(const Formulas& formulas, std::span<const Word> symbols);

struct Expressions {
  static Expressions of(std::span<const Scalar> symbols, std::span<const Scalar> expressions);
  static Expressions of(std::span<const Scalar> symbols, std::span<const SymBool> conditions);

  Words evaluate(std::span<const Word> symbols) const;
  /// For guards. One that overflows or divides by zero does not hold: see ShapeEnv::guards.
  bool all_hold(std::span<const Word> symbols) const;

  Formulas formulas;
  std::vector<size_t> slots;
};

/// An expression as messages show it.
struct ExpressionText {
  struct Symbol {
    std::string name;
    DType dtype = DType::Int64;
    size_t slot = 0;
  };

  /// `evaluator` gives the slots of the symbols.
  static ExpressionText of(const Scalar& expression, Evaluator& evaluator);

  /// As in "n = 3, m = 4", for the relation " = " and the separator ", ".
  std::string values(std::span<const Word> slots, std::string_view relation,
                     std::string_view separator) const;

  std::string text;
  std::vector<Symbol> symbols;
};

}  // namespace runtime
}  // namespace taper::detail
