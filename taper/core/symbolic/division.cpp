#include "taper/core/symbolic/division.h"

#include <algorithm>

#include "taper/core/base/fail.h"
#include "taper/core/symbolic/node.h"
#include "taper/core/symbolic/prover.h"

namespace taper::detail::sym {
namespace {

bool is_one(const Polynomial& value) { return value.is_constant() && value.constant() == 1; }

bool is_lone_atom(const Monomial& term) { return term.coefficient == 1 && term.atoms.size() == 1; }

// The value of `a / b` where it is the same for all values of the symbols. It is -1 for what is
// left of a reversed index, such as `-1 - j` in `(n - 1 - j) / n`.
std::optional<int64_t> constant_quotient(const Polynomial& a, const Polynomial& b,
                                         const SymInt& divisor) {
  if (a.is_zero()) return 0;
  const Range range = bound(a, range_of) / bound(b, range_of);
  if (is_point(range)) return range.lower;
  if (proves_non_negative(a, divisor)) {
    if (proves_non_negative(b - a + -1, divisor)) return 0;
  } else if (proves_non_negative(-a + -1, divisor) && proves_non_negative(a + b, divisor)) {
    return -1;
  }
  return std::nullopt;
}

struct Digits : Split {
  /// Whether the quotient is all of `a / b`, and so the remainder is `a % b`.
  bool is_final = false;
};

// `b` is `divisor` or a factor of it.
Digits split_digits(const Polynomial& a, const Polynomial& b, const SymInt& divisor) {
  Digits digits{split(a, b)};
  if (const std::optional<int64_t> carry = constant_quotient(digits.remainder, b, divisor)) {
    digits.quotient.add({*carry});
    digits.remainder.add(b, {-Wide{*carry}});
    digits.is_final = true;
  }
  if (digits.quotient.fits_int64() && digits.remainder.fits_int64()) return digits;
  return {{Polynomial(), a}};
}

// Guesses at the place values in `a` that divide `b`, from its coefficients and its atoms' extents.
std::vector<Polynomial> candidate_bases(const Polynomial& a, const Polynomial& b) {
  std::vector<Polynomial> bases;
  const auto consider = [&](Polynomial base) {
    const auto is_base = [&](const Polynomial& other) { return (other - base).is_zero(); };
    if (is_one(base) || is_base(b) || std::any_of(bases.begin(), bases.end(), is_base)) return;
    bases.push_back(std::move(base));
  };
  const Monomial content = b.content();
  Monomial shared = content;
  for (const Monomial& term : a.terms()) {
    if (term.atoms.empty() && !a.is_constant()) continue;
    consider(Polynomial(gcd(content, term)));
    shared = gcd(shared, term);
  }
  consider(Polynomial(shared));
  if (b.terms().size() == 1) return bases;

  consider(split(b, Polynomial(content)).quotient);
  for (const Monomial& term : a.terms()) {
    if (!is_lone_atom(term)) continue;
    const SymNode& atom = node_of(term.atoms.front());
    if (atom.extent) consider(Polynomial(*atom.extent));
    if (atom.op == Op::Mod) consider(Polynomial(atom.right()));
  }
  return bases;
}

/// A dividend `high * base + low` with `low` in [0, base), over a divisor `count * base`.
struct CommonBase {
  Polynomial base;
  SymInt count;
  SymInt high;
  Polynomial low;
};

std::optional<CommonBase> find_common_base(const Polynomial& a, const SymInt& b) {
  const Polynomial divisor(b);
  for (Polynomial& base : candidate_bases(a, divisor)) {
    std::optional<Polynomial> count = divide_exactly(divisor, base);
    if (!count || (count->is_constant() && count->constant() * count->constant() == 1)) continue;
    Digits digits = split_digits(a, base, b);
    if (digits.is_final && (digits.remainder.is_zero() || proves_non_negative(*count, b))) {
      return CommonBase{std::move(base), to_int(std::move(*count)),
                        to_int(std::move(digits.quotient)), std::move(digits.remainder)};
    }
  }
  return std::nullopt;
}

// `(x / c + rest) / b` is `(x + c * rest) / (c * b)` for a positive `b`.
std::optional<SymInt> merge_quotients(const Polynomial& a, const SymInt& b) {
  for (const Monomial& term : a.terms()) {
    if (!is_lone_atom(term) || !has_op(term.atoms.front(), Op::FloorDiv)) continue;
    const SymNode& inner = node_of(term.atoms.front());
    const Polynomial scale(inner.right());
    Polynomial dividend = Polynomial(inner.left()) + scale * (a - Polynomial(term));
    Polynomial divisor = scale * Polynomial(b);
    if (!dividend.fits_int64() || !divisor.fits_int64()) continue;
    return to_int(std::move(dividend)) / to_int(std::move(divisor));
  }
  return std::nullopt;
}

// The `c` for which `a` is `x % (c * b)`.
std::optional<SymInt> modulus_multiple(const SymInt& a, const SymInt& b) {
  return has_op(a, Op::Mod) ? exact_quotient(node_of(a).right(), b) : std::nullopt;
}

// `a / b`, where `a` holds no multiple of `b` and the two have no common base.
SymInt coprime_quotient(const SymInt& a, const SymInt& b) {
  const std::optional<SymInt> count = modulus_multiple(a, b);
  if (count && proves_at_most(0, *count)) return node_of(a).left() / b % *count;
  if (proves_at_most(0, b)) {
    if (std::optional<SymInt> merged = merge_quotients(Polynomial(a), b)) return *merged;
  }
  return SymInt(make_node(Op::FloorDiv, {a, b}));
}

SymInt coprime_remainder(const SymInt& a, const SymInt& b) {
  if (modulus_multiple(a, b)) return node_of(a).left() % b;
  return SymInt(make_node(Op::Mod, {a, b}, coprime_quotient(a, b)));
}

void check_divisor(const SymInt& a, Op op, const SymInt& b) {
  if (identical(b, 0)) fail<ValueError>("({}) {} 0 divides by zero", a, spelling(op));
}

// Whether `part` stands among the terms of `sum`. Only its leading coefficient must be the same,
// because with sums as factors the later terms overlap those of other parts.
bool holds(const Polynomial& sum, const Polynomial& part) {
  return !part.is_constant() &&
         sum.coefficient_of(part.terms().front()) == part.terms().front().coefficient &&
         std::all_of(part.terms().begin(), part.terms().end(),
                     [&](const Monomial& term) { return sum.coefficient_of(term) != 0; });
}

/// A term of a sum, as `weight * atom` where the atom is a remainder.
struct Digit {
  Monomial weight;
  SymInt atom;
};

std::vector<Digit> digits_in(const Polynomial& sum) {
  std::vector<Digit> digits;
  for (const Monomial& term : sum.terms()) {
    for (const SymInt& atom : term.atoms) {
      if (has_op(atom, Op::Mod)) digits.push_back({*divide_exactly(term, {1, {atom}}), atom});
    }
  }
  return digits;
}

// Joins `low`, which is `x % m`, with `x / m`.
std::optional<Polynomial> join_with_quotient(const Polynomial& sum, const Digit& low) {
  const SymNode& mod = node_of(low.atom);
  const Polynomial weight(low.weight);
  const Polynomial high = weight * Polynomial(mod.right()) * Polynomial(mod.quotient);
  if (!holds(sum, high)) return std::nullopt;
  return sum - high + weight * difference(mod.left(), low.atom);
}

// Joins `low`, which is `x % m`, with `next` if that is `(x / m + rest) % n`.
std::optional<Polynomial> join_with_digit(const Polynomial& sum, const Digit& low,
                                          const Digit& next) {
  const SymNode& mod = node_of(low.atom);
  const SymNode& next_mod = node_of(next.atom);
  if (!holds(Polynomial(next_mod.left()), Polynomial(mod.quotient))) return std::nullopt;
  const Polynomial weight(low.weight);
  const Polynomial base(mod.right());
  const Polynomial high = weight * base * Polynomial(next.atom);
  if (!holds(sum, high) || !proves_at_most(0, next_mod.right())) return std::nullopt;

  Polynomial number = Polynomial(mod.left()) + base * difference(next_mod.left(), mod.quotient);
  Polynomial modulus = base * Polynomial(next_mod.right());
  if (!number.fits_int64() || !modulus.fits_int64()) return std::nullopt;
  const SymInt joined = to_int(std::move(number)) % to_int(std::move(modulus));
  return sum - high + weight * difference(joined, low.atom);
}

std::optional<Polynomial> join_one_pair(const Polynomial& sum) {
  if (sum.terms().size() < 2) return std::nullopt;
  const std::vector<Digit> digits = digits_in(sum);
  for (const Digit& low : digits) {
    if (std::optional<Polynomial> joined = join_with_quotient(sum, low)) return joined;
  }
  for (const Digit& low : digits) {
    for (const Digit& next : digits) {
      if (&next == &low) continue;
      if (std::optional<Polynomial> joined = join_with_digit(sum, low, next)) return joined;
    }
  }
  return std::nullopt;
}

}  // namespace

SymInt quotient_of(const SymInt& a, const SymInt& b) {
  check_divisor(a, Op::FloorDiv, b);
  if (identical(b, 1)) return a;
  Digits digits = split_digits(Polynomial(a), Polynomial(b), b);
  if (!digits.is_final) {
    const std::optional<CommonBase> common = find_common_base(digits.remainder, b);
    digits.quotient.add(
        common ? common->high / common->count : coprime_quotient(to_int(digits.remainder), b), 1);
  }
  return to_int(std::move(digits.quotient));
}

SymInt remainder_of(const SymInt& a, const SymInt& b) {
  check_divisor(a, Op::Mod, b);
  Digits digits = split_digits(Polynomial(a), Polynomial(b), b);
  if (digits.is_final) return to_int(std::move(digits.remainder));
  if (const std::optional<CommonBase> common = find_common_base(digits.remainder, b)) {
    return to_int(Polynomial(common->high % common->count) * common->base + common->low);
  }
  return coprime_remainder(to_int(std::move(digits.remainder)), b);
}

Polynomial join_digits(Polynomial sum) {
  while (std::optional<Polynomial> joined = join_one_pair(sum)) sum = std::move(*joined);
  return sum;
}

SymInt to_int(Polynomial sum) { return make_sum(join_digits(std::move(sum))); }

}  // namespace taper::detail::sym
