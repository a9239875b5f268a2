#pragma once

// Special functions of one double, for those that the loop IR lacks.

#include <cstdint>

namespace taper::detail::special {

double log_gamma(double x);
/// The sum of `(x + k)^-s` over all k from 0 on. `s` is above 1, and whole if `x` is negative.
double hurwitz_zeta(double s, double x);
/// The derivative of that `order` of the digamma function. The order is at most `max_order`.
double polygamma(int64_t order, double x);
inline constexpr int64_t max_order = 170;  // The next factorial overflows.

double inverse_erf(double y);
/// `exp(x * x) * erfc(x)`.
double scaled_erfc(double x);
/// The logarithm and the inverse of the standard normal distribution function.
double log_normal_cdf(double x);
double normal_quantile(double p);

/// The modified Bessel function of the first kind, of order 0 or 1, times `exp(-|x|)`.
double scaled_bessel_i(int64_t order, double x);

}  // namespace taper::detail::special
