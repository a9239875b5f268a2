#pragma once

// Symbolic values as Z3 formulas. Only validation and its tests include this header.

#include <z3++.h>

#include <string>
#include <unordered_map>
#include <vector>

#include "taper/core/symbolic/algebra.h"
#include "taper/core/symbolic/op.h"

namespace taper::detail::sym {

/// The calling thread's context, made on first use. Its formulas must stay on that thread.
z3::context& solver_context();

/// The floor of the exact quotient. Z3's own integer division differs for negative divisors.
z3::expr floor_quotient(const z3::expr& a, const z3::expr& b);

/// Prints on one line, as in `(!= (idiv (+ a b c) b) c)`.
std::string to_prefix(const z3::expr& formula);

struct Translation {
  z3::expr value;
  /// That no divisor in the value is zero.
  z3::expr is_defined;
};

struct Verdict {
  enum class Kind : uint8_t { Proved, Refuted, Unknown };
  Kind kind = Kind::Unknown;
  /// If refuted, each symbol's value, as in "s = 7".
  std::vector<std::string> counterexample;
};

/// Proves claims about symbolic values. It believes the symbols' ranges and that nothing overflows
/// int64, but nothing that the simplifier derives.
///
/// A float is the integer with its bits, and an operation on floats is a function that Z3 knows
/// only at the points where it has guessed wrong. So rounding and NaN are exact.
class Solver {
 public:
  /// `effort` limits each query, in Z3's steps, which unlike seconds are the same on every run.
  explicit Solver(unsigned effort) : effort_(effort) {}

  Translation translate(const Scalar& value);

  /// The ranges of the symbols translated so far. Every proof assumes them.
  const z3::expr_vector& assertions() const { return assertions_; }

  Verdict prove(const z3::expr& claim) const;

 private:
  struct FloatOperation {
    Op op;
    z3::expr call;
  };

  Translation translate_node(const SymNode& node);
  z3::expr declare(const SymNode& symbol);
  z3::expr combine(Op op, const z3::expr_vector& operands);
  z3::expr call_float_operation(Op op, const z3::expr_vector& operands);

  /// True statements that `model` violates.
  z3::expr_vector corrections(const z3::model& model) const;
  std::vector<std::string> describe(const z3::model& model) const;

  unsigned effort_;
  std::unordered_map<Scalar, Translation, Structural, Structural> translations_;
  std::unordered_map<std::string, int> name_counts_;
  std::vector<std::pair<z3::expr, DType>> symbols_;
  z3::expr_vector assertions_{solver_context()};
  /// Stating that these fit int64 slows Z3 down, so it is told only when it strays.
  z3::expr_vector words_{solver_context()};
  std::vector<FloatOperation> float_operations_;
};

}  // namespace taper::detail::sym
