#pragma once

#include "taper/core/symbolic/polynomial.h"

namespace taper::detail::sym {

/// Whether the polynomial can be shown to be at least zero wherever it is defined and `divisor` is
/// not zero. The effort is bounded, so false means only that no proof was found.
bool proves_non_negative(const Polynomial& polynomial, const SymInt& divisor = 1);

bool proves_at_most(const SymInt& a, const SymInt& b);

}  // namespace taper::detail::sym
