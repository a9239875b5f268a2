#pragma once

// The functions of special_functions.h for one double.

#include <cstdint>

namespace taper::detail::special {

double airy_ai(double x);
/// The modified Bessel function of the second kind, times `exp(x)`, for an order from 0 to 1.
double scaled_bessel_k(double order, double x);
double zeta(double s, double q);

enum class Tail : bool { Lower, Upper };
/// The regularized incomplete gamma function.
double incomplete_gamma(Tail tail, double a, double x);

enum class Polynomials : uint8_t {
  ChebyshevT,
  ChebyshevU,
  ChebyshevV,
  ChebyshevW,
  HermiteH,
  HermiteHe,
  Laguerre,
  Legendre,
};

/// Takes a step for each degree, and so throws ValueError above `max_degree`.
double polynomial(Polynomials family, double x, double degree);
inline constexpr int64_t max_degree = 1 << 20;

}  // namespace taper::detail::special
