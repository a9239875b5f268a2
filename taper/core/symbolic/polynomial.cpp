#include "taper/core/symbolic/polynomial.h"

#include <algorithm>
#include <iterator>

#include "taper/core/base/fail.h"
#include "taper/core/symbolic/node.h"

namespace taper::detail::sym {
namespace {

/// A short product of sums, or a division by a sum, can expand to more terms than memory holds.
constexpr size_t most_terms = 10'000;

bool precedes(const SymInt& a, const SymInt& b) { return compare(a.repr(), b.repr()) < 0; }

// Multiplication keeps this order, which is what makes long division end.
std::strong_ordering compare_atoms(const Monomial& a, const Monomial& b) {
  std::strong_ordering order = b.atoms.size() <=> a.atoms.size();
  for (size_t i = 0; order == 0 && i < a.atoms.size(); ++i) {
    order = compare(a.atoms[i].repr(), b.atoms[i].repr());
  }
  return order;
}

bool term_precedes(const Monomial& a, const Monomial& b) { return compare_atoms(a, b) < 0; }

Wide checked_product(Wide a, Wide b) {
  Wide product = 0;
  if (__builtin_mul_overflow(a, b, &product)) fail_coefficient_overflow();
  return product;
}

}  // namespace

Monomial operator*(const Monomial& a, const Monomial& b) {
  Monomial product{checked_product(a.coefficient, b.coefficient)};
  std::merge(a.atoms.begin(), a.atoms.end(), b.atoms.begin(), b.atoms.end(),
             std::back_inserter(product.atoms), precedes);
  return product;
}

std::optional<Monomial> divide_exactly(const Monomial& a, const Monomial& b) {
  if (a.coefficient % b.coefficient != 0 ||
      !std::includes(a.atoms.begin(), a.atoms.end(), b.atoms.begin(), b.atoms.end(), precedes)) {
    return std::nullopt;
  }
  Monomial quotient{a.coefficient / b.coefficient};
  std::set_difference(a.atoms.begin(), a.atoms.end(), b.atoms.begin(), b.atoms.end(),
                      std::back_inserter(quotient.atoms), precedes);
  return quotient;
}

Monomial gcd(const Monomial& a, const Monomial& b) {
  Monomial common{gcd(a.coefficient, b.coefficient)};
  std::set_intersection(a.atoms.begin(), a.atoms.end(), b.atoms.begin(), b.atoms.end(),
                        std::back_inserter(common.atoms), precedes);
  return common;
}

Wide Polynomial::constant() const {
  return !is_zero() && terms_.back().atoms.empty() ? terms_.back().coefficient : 0;
}

Wide Polynomial::coefficient_of(const Monomial& like) const {
  const auto found = std::lower_bound(terms_.begin(), terms_.end(), like, term_precedes);
  return found != terms_.end() && compare_atoms(*found, like) == 0 ? found->coefficient : 0;
}

bool Polynomial::fits_int64() const {
  return std::all_of(terms_.begin(), terms_.end(),
                     [](const Monomial& term) { return sym::fits_int64(term.coefficient); });
}

Monomial Polynomial::content() const {
  if (is_zero()) return {};
  Monomial common = terms_.front();
  for (const Monomial& term : terms_) common = gcd(common, term);
  return common;
}

void Polynomial::add(Monomial term) {
  if (term.coefficient == 0) return;
  constexpr size_t usual_size = 4;
  terms_.reserve(usual_size);
  const auto place = std::lower_bound(terms_.begin(), terms_.end(), term, term_precedes);
  if (place == terms_.end() || compare_atoms(*place, term) != 0) {
    if (terms_.size() == most_terms)
      fail<ValueError>("a symbolic size expands to over the limit of {} terms", most_terms);
    terms_.insert(place, std::move(term));
  } else if (__builtin_add_overflow(place->coefficient, term.coefficient, &place->coefficient)) {
    fail_coefficient_overflow();
  } else if (place->coefficient == 0) {
    terms_.erase(place);
  }
}

void Polynomial::add(const SymInt& value, Wide scale) {
  if (value.is_constant()) {
    add({checked_product(value.value(), scale)});
  } else if (has_op(value, Op::Sum)) {
    add(node_of(value).sum, {scale});
  } else {
    add({scale, {value}});
  }
}

void Polynomial::add(const Polynomial& value, const Monomial& scale) {
  for (const Monomial& term : value.terms_) add(term * scale);
}

Polynomial operator+(Polynomial a, const Polynomial& b) {
  a.add(b, {1});
  return a;
}

Polynomial operator-(Polynomial a, const Polynomial& b) {
  a.add(b, {-1});
  return a;
}

Polynomial operator*(const Polynomial& a, const Polynomial& b) {
  Polynomial product;
  for (const Monomial& term : b.terms()) product.add(a, term);
  return product;
}

Polynomial operator+(Polynomial a, Wide b) {
  a.add({b});
  return a;
}

Polynomial operator-(const Polynomial& a) { return Polynomial() - a; }

Polynomial difference(const SymInt& a, const SymInt& b) {
  Polynomial result(a);
  result.add(b, -1);
  return result;
}

Split split(Polynomial a, const Polynomial& b) {
  Split parts;
  // Cancelling a term changes only later ones, so those before `next` are final.
  for (size_t next = 0; next < a.terms().size();) {
    if (std::optional<Monomial> factor = divide_exactly(a.terms()[next], b.terms().front())) {
      a.add(b, *factor * Monomial{-1});
      parts.quotient.add(std::move(*factor));
    } else {
      ++next;
    }
  }
  if (b.is_constant()) {
    const Wide whole = floor_divide(a.constant(), b.constant());
    parts.quotient.add({whole});
    a.add({-whole * b.constant()});
  }
  parts.remainder = std::move(a);
  return parts;
}

std::optional<Polynomial> divide_exactly(Polynomial a, const Polynomial& b) {
  Split parts = split(std::move(a), b);
  if (!parts.remainder.is_zero()) return std::nullopt;
  return std::move(parts.quotient);
}

}  // namespace taper::detail::sym
