// Comparisons of integers. Each is decided or else rebuilt from the difference of its sides, with
// common factors removed and no negative term, so that equivalent ones tend to be identical.

#include "taper/core/symbolic/division.h"
#include "taper/core/symbolic/node.h"
#include "taper/core/symbolic/prover.h"
#include "taper/core/symbolic/ragged.h"

namespace taper {

using namespace detail::sym;
using detail::range_of;

namespace {

Polynomial variable_part(const Polynomial& value) { return value + -value.constant(); }

// Dividing by atoms that are positive keeps the sign.
Polynomial without_positive_factors(const Polynomial& value) {
  Monomial factor{1};
  const Monomial content = value.content();
  for (const SymInt& atom : content.atoms) {
    if (range_of(atom).lower > 0) factor.atoms.push_back(atom);
  }
  return split(value, Polynomial(factor)).quotient;
}

// Divides by the gcd of the variable terms' coefficients. The remainder is a constant.
Split reduce(const Polynomial& value) {
  if (value.is_constant()) return {value, Polynomial()};
  return split(value, Polynomial(Monomial{variable_part(value).content().coefficient}));
}

// Builds `0 op value` with the negative terms on the left. The constant joins the side on which
// it is positive, unless the other side is empty.
std::optional<SymBool> balance(Op op, const Polynomial& value) {
  Polynomial left;
  Polynomial right;
  for (const Monomial& term : value.terms()) {
    if (term.atoms.empty()) continue;
    term.coefficient < 0 ? left.add(term * Monomial{-1}) : right.add(term);
  }
  Wide constant = value.constant();
  if (op == Op::LessEqual && constant < 0 && !left.is_zero() && !right.is_zero()) {
    op = Op::Less;
    ++constant;
  }
  const bool goes_left = left.is_zero() || (constant < 0 && !right.is_zero());
  goes_left ? left.add({-constant}) : right.add({constant});
  if (!left.fits_int64() || !right.fits_int64()) return std::nullopt;
  return SymBool(make_node(op, {make_sum(std::move(left)), make_sum(std::move(right))}));
}

// `op` is Less or LessEqual.
[[gnu::noinline]] SymBool order(Op op, const SymInt& a, const SymInt& b) {
  const int gap = op == Op::Less ? 1 : 0;
  if (Wide{range_of(a).upper} + gap <= range_of(b).lower) return true;
  if (Wide{range_of(a).lower} + gap > range_of(b).upper) return false;

  Polynomial slack = reduce(join_digits(difference(b, a)) + -gap).quotient;
  if (proves_non_negative(slack)) return true;
  if (proves_non_negative(-slack + -1)) return false;
  const Wide constant = slack.constant();
  if (constant == 0 || constant == -1) {
    slack = reduce(without_positive_factors(variable_part(slack)) + constant).quotient;
  }
  if (std::optional<SymBool> balanced = balance(Op::LessEqual, slack)) return *balanced;
  return SymBool(make_node(op, {a, b}));
}

bool is_ragged(const Polynomial& value) {
  return std::ranges::any_of(value.terms(), [](const Monomial& term) {
    return std::ranges::any_of(term.atoms, detail::has_ragged_size);
  });
}

// `op` is Equal or NotEqual.
[[gnu::noinline]] SymBool equality(Op op, const SymInt& a, const SymInt& b) {
  const bool if_equal = op == Op::Equal;
  if (detail::identical(a, b)) return if_equal;
  if (is_empty(intersect(range_of(a), range_of(b)))) return !if_equal;

  auto [gap, residue] = reduce(without_positive_factors(join_digits(difference(a, b))));
  if (!residue.is_zero()) return !if_equal;
  const Polynomial negated = -gap;
  if (proves_non_negative(gap + -1) || proves_non_negative(negated + -1)) return !if_equal;
  if (proves_non_negative(gap) && proves_non_negative(negated)) return if_equal;
  if (is_ragged(gap)) return !if_equal;
  const bool leads_left = gap.terms().front().coefficient < 0;
  if (std::optional<SymBool> balanced = balance(op, leads_left ? gap : negated)) return *balanced;
  return SymBool(make_node(op, {a, b}));
}

}  // namespace

SymBool operator==(const SymInt& a, const SymInt& b) {
  if (a.is_constant() && b.is_constant()) return a.value() == b.value();
  return equality(Op::Equal, a, b);
}

SymBool operator!=(const SymInt& a, const SymInt& b) {
  if (a.is_constant() && b.is_constant()) return a.value() != b.value();
  return equality(Op::NotEqual, a, b);
}

SymBool operator<(const SymInt& a, const SymInt& b) {
  if (a.is_constant() && b.is_constant()) return a.value() < b.value();
  return order(Op::Less, a, b);
}

SymBool operator<=(const SymInt& a, const SymInt& b) {
  if (a.is_constant() && b.is_constant()) return a.value() <= b.value();
  return order(Op::LessEqual, a, b);
}

SymBool operator>(const SymInt& a, const SymInt& b) { return b < a; }
SymBool operator>=(const SymInt& a, const SymInt& b) { return b <= a; }

}  // namespace taper
