#include "taper/core/symbolic/sym_int.h"

#include "taper/core/symbolic/division.h"
#include "taper/core/symbolic/node.h"
#include "taper/core/symbolic/prover.h"

namespace taper {

using namespace detail::sym;

namespace {

bool both_constant(const SymInt& a, const SymInt& b) { return a.is_constant() && b.is_constant(); }

bool is(const SymInt& a, int64_t constant) { return a.is_constant() && a.value() == constant; }

// The symbolic paths stay out of line, so that eager mode does not set up their stack frames.

[[gnu::noinline]] SymInt add_scaled(const SymInt& a, const SymInt& b, int scale) {
  if (is(b, 0)) return a;
  if (is(a, 0) && scale == 1) return b;
  Polynomial sum(a);
  sum.add(b, scale);
  return to_int(std::move(sum));
}

[[gnu::noinline]] SymInt multiply(const SymInt& a, const SymInt& b) {
  if (is(a, 1)) return b;
  if (is(b, 1)) return a;
  return to_int(Polynomial(a) * Polynomial(b));
}

// Whether `op`, which is Min or Max, may always choose `a` over `b`.
bool prevails(Op op, const SymInt& a, const SymInt& b) {
  return op == Op::Min ? proves_at_most(a, b) : proves_at_most(b, a);
}

[[gnu::noinline]] SymInt extreme(Op op, const SymInt& a, const SymInt& b) {
  if (compare(a.repr(), b.repr()) > 0) return extreme(op, b, a);
  if (prevails(op, b, a)) return b;
  if (prevails(op, a, b)) return a;
  // Clamping twice keeps only the tighter bound.
  for (const auto& [nested, other] : {std::pair(&a, &b), std::pair(&b, &a)}) {
    if (!has_op(*nested, op)) continue;
    const detail::SymNode& inner = node_of(*nested);
    if (prevails(op, *other, inner.right())) return extreme(op, inner.left(), *other);
    if (prevails(op, *other, inner.left())) return extreme(op, inner.right(), *other);
  }
  return SymInt(make_node(op, {a, b}));
}

}  // namespace

SymInt operator+(const SymInt& a, const SymInt& b) {
  if (!both_constant(a, b)) return add_scaled(a, b, 1);
  int64_t sum = 0;
  if (!__builtin_add_overflow(a.value(), b.value(), &sum)) return sum;
  fail_undefined(a.value(), "+", b.value());
}

SymInt operator-(const SymInt& a, const SymInt& b) {
  if (!both_constant(a, b)) return add_scaled(a, b, -1);
  int64_t result = 0;
  if (!__builtin_sub_overflow(a.value(), b.value(), &result)) return result;
  fail_undefined(a.value(), "-", b.value());
}

SymInt operator*(const SymInt& a, const SymInt& b) {
  if (!both_constant(a, b)) return multiply(a, b);
  int64_t product = 0;
  if (!__builtin_mul_overflow(a.value(), b.value(), &product)) return product;
  fail_undefined(a.value(), "*", b.value());
}

SymInt operator-(const SymInt& a) { return 0 - a; }

SymInt operator/(const SymInt& a, const SymInt& b) {
  if (both_constant(a, b)) return apply_or_throw(Op::FloorDiv, a.value(), b.value());
  return quotient_of(a, b);
}

SymInt operator%(const SymInt& a, const SymInt& b) {
  if (both_constant(a, b)) return apply_or_throw(Op::Mod, a.value(), b.value());
  return remainder_of(a, b);
}

SymInt min(const SymInt& a, const SymInt& b) {
  if (both_constant(a, b)) return std::min(a.value(), b.value());
  return extreme(Op::Min, a, b);
}

SymInt max(const SymInt& a, const SymInt& b) {
  if (both_constant(a, b)) return std::max(a.value(), b.value());
  return extreme(Op::Max, a, b);
}

}  // namespace taper
