#include "taper/ops/pointwise/special_math.h"

#include <array>
#include <cmath>
#include <limits>
#include <numbers>

namespace taper::detail::special {
namespace {

using std::numbers::inv_sqrtpi;
using std::numbers::pi;
using std::numbers::sqrt2;
using Limits = std::numeric_limits<double>;

/// The Bernoulli numbers B2, B4, ...
constexpr std::array bernoulli = {1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                                  5.0 / 66, -691.0 / 2730, 7.0 / 6};

double digamma(double x) {
  if (x == 0) return std::copysign(Limits::infinity(), -x);
  if (x < 0) {
    const double offset = x - std::round(x);
    return offset == 0 ? Limits::quiet_NaN() : digamma(1 - x) - (pi / std::tan(pi * offset));
  }
  double total = 0;
  while (x < 10) total -= 1 / x++;
  total += std::log(x) - (0.5 / x);
  double power = 1;
  double degree = 0;
  for (const double number : bernoulli) {
    power *= x * x;
    degree += 2;
    total -= number / (degree * power);
  }
  return total;
}

constexpr int newton_steps = 7;

/// For |y| up to a half.
double central_inverse_erf(double y) {
  double x = y / (2 * inv_sqrtpi);
  for (int i = 0; i < newton_steps; ++i)
    x -= (std::erf(x) - y) * std::exp(x * x) / (2 * inv_sqrtpi);
  return x;
}

/// For `p` up to a quarter. The logarithm is concave, so the steps approach from below.
double tail_quantile(double p) {
  if (p == 0) return -Limits::infinity();
  const double wanted = std::log(p);
  double x = -std::sqrt(-2 * wanted);
  for (int i = 0; i < newton_steps; ++i) {
    x -= (log_normal_cdf(x) - wanted) * scaled_erfc(-x / sqrt2) / (sqrt2 * inv_sqrtpi);
  }
  return x;
}

}  // namespace

double log_gamma(double x) {
  int sign = 0;
  return lgamma_r(x, &sign);  // std::lgamma writes a global.
}

double hurwitz_zeta(double s, double x) {
  if (x <= 0) {
    const double fraction = x - std::floor(x);
    if (!(fraction > 0)) return Limits::infinity();
    if (fraction == 1) return std::pow(x, -s);  // The first term dwarfs the others.
    const double negative_terms = hurwitz_zeta(s, std::ceil(x) - x) - hurwitz_zeta(s, 1 - x);
    return hurwitz_zeta(s, fraction) + (std::pow(-1.0, s) * negative_terms);
  }
  double total = 0;
  while (x < 10 + (2 * s)) {
    const double next = std::pow(x++, -s);
    total += next;
    if (next <= total * Limits::epsilon()) return total;
  }
  // The rest by the Euler-Maclaurin formula.
  total += (std::pow(x, 1 - s) / (s - 1)) + (std::pow(x, -s) / 2);
  double term = s / 2 * std::pow(x, -s - 1);
  double degree = 2;
  for (const double number : bernoulli) {
    total += number * term;
    term *= (s + degree - 1) * (s + degree) / ((degree + 1) * (degree + 2) * x * x);
    degree += 2;
  }
  return total;
}

double polygamma(int64_t order, double x) {
  if (order == 0) return digamma(x);
  const auto s = static_cast<double>(order + 1);
  return std::pow(-1.0, s) * std::tgamma(s) * hurwitz_zeta(s, x);
}

double inverse_erf(double y) {
  if (std::abs(y) <= 0.5) return central_inverse_erf(y);
  return std::copysign(tail_quantile((1 - std::abs(y)) / 2) / sqrt2, y);
}

double scaled_erfc(double x) {
  if (x < 12) return std::exp(x * x) * std::erfc(x);
  double total = 1;
  for (int odd = 27; odd > 0; odd -= 2) total = 1 - (total * odd / (2 * x * x));
  return total * inv_sqrtpi / x;
}

double log_normal_cdf(double x) {
  const double t = x / sqrt2;
  return x < 0 ? std::log(scaled_erfc(-t) / 2) - (t * t) : std::log1p(-std::erfc(t) / 2);
}

double normal_quantile(double p) {
  if (p < 0.25) return tail_quantile(p);
  return p > 0.75 ? -tail_quantile(1 - p) : sqrt2 * central_inverse_erf((2 * p) - 1);
}

double scaled_bessel_i(int64_t order, double x) {
  const auto n = static_cast<double>(order);
  const double size = std::abs(x);
  // Small arguments take the power series, and large ones the asymptotic series.
  const bool is_small = size < 25;
  double term = is_small ? std::pow(size / 2, n) * std::exp(-size) : 1 / std::sqrt(2 * pi * size);
  double total = term;
  for (int step = 1; std::abs(term) > total * Limits::epsilon(); ++step) {
    const double k = step;
    term *= is_small ? size * size / (4 * k * (k + n))
                     : (((2 * k) - 1) * ((2 * k) - 1) - (4 * n * n)) / (8 * k * size);
    total += term;
  }
  return order == 1 ? std::copysign(total, x) : total;
}

}  // namespace taper::detail::special
