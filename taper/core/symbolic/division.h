#pragma once

// Floor division and remainder, which take apart what a reshape flattens. As in any algebra,
// results hold wherever the divisor is not zero: `s * t / s` is `t`.

#include "taper/core/symbolic/polynomial.h"

namespace taper::detail::sym {

/// `a / b` and `a % b`, where at least one is symbolic.
SymInt quotient_of(const SymInt& a, const SymInt& b);
SymInt remainder_of(const SymInt& a, const SymInt& b);

/// Recombines quotients and remainders: `(x / n) * n + x % n` is `x`, and `(x / m % n) * m + x % m`
/// is `x % (n * m)`.
Polynomial join_digits(Polynomial sum);

/// The normal form of a sum.
SymInt to_int(Polynomial sum);

}  // namespace taper::detail::sym
