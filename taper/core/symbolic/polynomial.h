#pragma once

#include <optional>
#include <vector>

#include "taper/core/base/small_vector.h"
#include "taper/core/symbolic/interval.h"

namespace taper::detail::sym {

struct Monomial {
  Wide coefficient = 0;
  SmallVector<SymInt, 3> atoms;  // In the order of `compare`.
};

Monomial operator*(const Monomial& a, const Monomial& b);
/// The quotient, if `b` divides `a`.
std::optional<Monomial> divide_exactly(const Monomial& a, const Monomial& b);
/// The greatest monomial that divides both.
Monomial gcd(const Monomial& a, const Monomial& b);

/// A sum of monomials, highest degree first and the constant last. Coefficients are wider than
/// int64 so that any two integers can be subtracted to compare them.
class Polynomial {
 public:
  Polynomial() = default;
  explicit Polynomial(Monomial term) { add(std::move(term)); }
  explicit Polynomial(const SymInt& value) { add(value, 1); }

  const std::vector<Monomial>& terms() const { return terms_; }
  bool is_zero() const { return terms_.empty(); }
  bool is_constant() const { return is_zero() || terms_.front().atoms.empty(); }
  Wide constant() const;
  /// The coefficient of the term that has the atoms of `like`.
  Wide coefficient_of(const Monomial& like) const;
  bool fits_int64() const;
  /// The greatest monomial that divides every term.
  Monomial content() const;

  void add(Monomial term);
  void add(const SymInt& value, Wide scale);
  void add(const Polynomial& value, const Monomial& scale);

 private:
  std::vector<Monomial> terms_;
};

Polynomial operator+(Polynomial a, const Polynomial& b);
Polynomial operator-(Polynomial a, const Polynomial& b);
Polynomial operator*(const Polynomial& a, const Polynomial& b);
Polynomial operator+(Polynomial a, Wide b);
Polynomial operator-(const Polynomial& a);
/// `a - b`.
Polynomial difference(const SymInt& a, const SymInt& b);

struct Split {
  Polynomial quotient;
  Polynomial remainder;
};

/// Writes `a` as `quotient * b + remainder` by long division. `b` is not zero.
Split split(Polynomial a, const Polynomial& b);
std::optional<Polynomial> divide_exactly(Polynomial a, const Polynomial& b);

/// Bounds the polynomial, given a function that bounds each atom.
template <class RangeOfAtom>
Range bound(const Polynomial& polynomial, const RangeOfAtom& range_of_atom) {
  Range sum = point(0);
  for (const Monomial& term : polynomial.terms()) {
    Range product = point(term.coefficient);
    for (const SymInt& atom : term.atoms) product = product * range_of_atom(atom);
    sum = sum + product;
  }
  return sum;
}

}  // namespace taper::detail::sym
