#include "taper/ops/special/special_values.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <utility>

#include "taper/core/base/fail.h"
#include "taper/ops/pointwise/special_math.h"

namespace taper::detail::special {
namespace {

using std::numbers::pi;
using Doubles = std::numeric_limits<double>;

/// The lower tail, less the factor `x^a exp(-x) / gamma(a)`. It converges quickly below `a + 1`.
double lower_gamma_series(double a, double x) {
  double term = 1 / a;
  double total = term;
  while (term > total * Doubles::epsilon()) {
    term *= x / ++a;
    total += term;
  }
  return total;
}

/// The same for the upper tail from there on: Legendre's continued fraction, by Lentz's method.
double upper_gamma_fraction(double a, double x) {
  constexpr int most_terms = 10'000;  // It needs about the root of `a`.
  double denominator = x + 1 - a;
  double numerators = Doubles::infinity();
  double denominators = 1 / denominator;
  double value = denominators;
  for (int k = 1; k < most_terms; ++k) {
    const double numerator = k * (a - k);
    denominator += 2;
    denominators = 1 / (denominator + (numerator * denominators));
    numerators = denominator + (numerator / numerators);
    const double factor = numerators * denominators;
    value *= factor;
    if (std::abs(factor - 1) <= Doubles::epsilon()) break;
  }
  return value;
}

/// The first term of Temme's expansion, whose error falls as `a^-1.5`.
double gamma_tail_for_large(Tail tail, double a, double x) {
  const double excess = (x - a) / a;
  const bool is_central = std::abs(excess) < 1e-4;  // Where the closed forms cancel.
  const double eta = is_central
                         ? excess * (1 - (excess / 3) + (7 * excess * excess / 36))
                         : std::copysign(std::sqrt(2 * (excess - std::log1p(excess))), excess);
  const double coefficient = is_central ? (eta / 12) - (1.0 / 3) : (1 / excess) - (1 / eta);
  const double rest = coefficient * std::exp(-a * eta * eta / 2) / std::sqrt(2 * pi * a);
  const double sign = tail == Tail::Upper ? 1 : -1;
  return (std::erfc(sign * eta * std::sqrt(a / 2)) / 2) + (sign * rest);
}

double first_degree(Polynomials family, double x) {
  switch (family) {
    case Polynomials::ChebyshevU:
    case Polynomials::HermiteH: return 2 * x;
    case Polynomials::ChebyshevV: return (2 * x) - 1;
    case Polynomials::ChebyshevW: return (2 * x) + 1;
    case Polynomials::Laguerre: return 1 - x;
    default: return x;
  }
}

/// Degree `k + 1`, from degree `k` and the one below.
double next_degree(Polynomials family, double x, double k, double current, double below) {
  switch (family) {
    case Polynomials::HermiteH: return 2 * ((x * current) - (k * below));
    case Polynomials::HermiteHe: return (x * current) - (k * below);
    case Polynomials::Laguerre: return ((((2 * k) + 1 - x) * current) - (k * below)) / (k + 1);
    case Polynomials::Legendre: return ((((2 * k) + 1) * x * current) - (k * below)) / (k + 1);
    default: return (2 * x * current) - below;
  }
}

}  // namespace

double scaled_bessel_k(double order, double x) {
  if (!(x > 0)) return x == 0 ? Doubles::infinity() : Doubles::quiet_NaN();
  if (std::isinf(x)) return 0;
  // The integral of exp(x - x cosh(t)) cosh(order t) from 0 on. The trapezoid rule converges
  // exponentially for it, once the step resolves the peak.
  const double step = std::min(0.2, 0.5 / std::sqrt(x));
  constexpr double negligible = -40;
  double total = 0.5;
  for (int k = 1;; ++k) {
    const double t = k * step;
    const double half_sinh = std::sinh(t / 2);
    const double exponent = (order * t) - (2 * (x * half_sinh) * half_sinh);
    if (exponent < negligible) return total * step;
    total += std::exp(exponent) * (1 + std::exp(-2 * order * t)) / 2;
  }
}

double airy_ai(double x) {
  const double size = std::abs(x);
  const double phase = 2 * size * std::sqrt(size) / 3;
  if (!std::isfinite(phase)) return std::isfinite(x) ? 0 : Doubles::quiet_NaN();
  constexpr double third = 1.0 / 3;
  if (size < 1e-6) {
    return (1 / (std::cbrt(9) * std::tgamma(2 * third))) -
           (x / (std::cbrt(3) * std::tgamma(third)));
  }
  if (x > 0) return std::sqrt(x / 3) / pi * scaled_bessel_k(third, phase) * std::exp(-phase);
  return std::sqrt(size) / 2 *
         (std::cyl_bessel_j(third, phase) - (std::cyl_neumann(third, phase) / std::numbers::sqrt3));
}

double zeta(double s, double q) {
  if (s == 1) return Doubles::infinity();
  if (!(s > 1 && q < Doubles::infinity())) return Doubles::quiet_NaN();
  if (q <= 0 && q != std::floor(q) && s != std::floor(s)) return Doubles::quiet_NaN();
  return hurwitz_zeta(s, q);
}

double incomplete_gamma(Tail tail, double a, double x) {
  const bool is_undefined = a == x && (a == 0 || std::isinf(a));
  if (!(a >= 0 && x >= 0) || is_undefined) return Doubles::quiet_NaN();
  const auto from = [&](Tail known, double value) { return known == tail ? value : 1 - value; };
  if (a < Doubles::min() || std::isinf(x)) return from(Tail::Lower, x == 0 ? 0 : 1);
  if (x == 0 || std::isinf(a)) return from(Tail::Lower, 0);
  if (a > 1e6) return gamma_tail_for_large(tail, a, x);
  const double factor = std::exp((a * std::log(x)) - x - log_gamma(a));
  return x < a + 1 ? from(Tail::Lower, std::min(factor * lower_gamma_series(a, x), 1.0))
                   : from(Tail::Upper, factor * upper_gamma_fraction(a, x));
}

double polynomial(Polynomials family, double x, double degree) {
  if (!(degree > -1)) return 0;
  if (degree > max_degree) {
    fail<ValueError>("the degree {} is unsupported: the most is {}.", degree, max_degree);
  }
  if (degree < 1) return 1;
  double below = 1;
  double current = first_degree(family, x);
  for (int k = 1; k + 1 <= degree && !std::isnan(current); ++k)
    below = std::exchange(current, next_degree(family, x, k, current, below));
  return current;
}

}  // namespace taper::detail::special
