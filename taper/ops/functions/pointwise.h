#pragma once

// More elementwise functions. Operands broadcast and promote as in pointwise/binary.h. A name that
// ends in `_` overwrites its first argument.

#include <cstdint>
#include <optional>

#include "taper/core/base/export.h"
#include "taper/ops/functions/by_name.h"

TAPER_API_BEGIN

namespace taper {

inline Tensor exp2(const Tensor& x) { return detail::call_named("exp2", {x}); }
inline const Tensor& exp2_(const Tensor& x) { return detail::call_named_("exp2_", x); }
inline Tensor deg2rad(const Tensor& x) { return detail::call_named("deg2rad", {x}); }
inline const Tensor& deg2rad_(const Tensor& x) { return detail::call_named_("deg2rad_", x); }
inline Tensor rad2deg(const Tensor& x) { return detail::call_named("rad2deg", {x}); }
inline const Tensor& rad2deg_(const Tensor& x) { return detail::call_named_("rad2deg_", x); }
/// `sin(pi * x) / (pi * x)`, and 1 at zero.
inline Tensor sinc(const Tensor& x) { return detail::call_named("sinc", {x}); }
inline const Tensor& sinc_(const Tensor& x) { return detail::call_named_("sinc_", x); }
/// `x / |x|`, and 0 at zero.
inline Tensor sgn(const Tensor& x) { return detail::call_named("sgn", {x}); }
inline const Tensor& sgn_(const Tensor& x) { return detail::call_named_("sgn_", x); }
/// The inverse of `sigmoid`, after limiting `x` to [eps, 1 - eps].
inline Tensor logit(const Tensor& x, std::optional<double> eps = {}) {
  return detail::call_named("logit", {x, eps});
}
inline const Tensor& logit_(const Tensor& x, std::optional<double> eps = {}) {
  return detail::call_named_("logit_", x, {eps});
}
/// Rounds to a multiple of ten to the power of `-decimals`.
inline Tensor round(const Tensor& x, int64_t decimals) {
  return detail::call_named("round.decimals", {x, decimals});
}
inline const Tensor& round_(const Tensor& x, int64_t decimals) {
  return detail::call_named_("round_.decimals", x, {decimals});
}

inline Tensor erfinv(const Tensor& x) { return detail::call_named("erfinv", {x}); }
inline const Tensor& erfinv_(const Tensor& x) { return detail::call_named_("erfinv_", x); }
/// The logarithm of the gamma function's magnitude.
inline Tensor lgamma(const Tensor& x) { return detail::call_named("lgamma", {x}); }
inline const Tensor& lgamma_(const Tensor& x) { return detail::call_named_("lgamma_", x); }
/// The derivative of `lgamma`.
inline Tensor digamma(const Tensor& x) { return detail::call_named("digamma", {x}); }
inline const Tensor& digamma_(const Tensor& x) { return detail::call_named_("digamma_", x); }
/// The `n`th derivative of `digamma`.
inline Tensor polygamma(int64_t n, const Tensor& x) {
  return detail::call_named("polygamma", {n, x});
}
inline const Tensor& polygamma_(const Tensor& x, int64_t n) {
  return detail::call_named_("polygamma_", x, {n});
}
/// The logarithm of the multivariate gamma function in `p` dimensions.
inline Tensor mvlgamma(const Tensor& x, int64_t p) {
  return detail::call_named("mvlgamma", {x, p});
}
inline const Tensor& mvlgamma_(const Tensor& x, int64_t p) {
  return detail::call_named_("mvlgamma_", x, {p});
}
/// The modified Bessel function of the first kind and order 0.
inline Tensor i0(const Tensor& x) { return detail::call_named("i0", {x}); }
inline const Tensor& i0_(const Tensor& x) { return detail::call_named_("i0_", x); }

/// The magnitude of `x` with the sign of `other`.
inline Tensor copysign(const Tensor& x, const Operand& other) {
  return detail::call_named("copysign.Tensor", {x, other});
}
inline const Tensor& copysign_(const Tensor& x, const Operand& other) {
  return detail::call_named_("copysign_.Tensor", x, {other});
}
/// `sqrt(a * a + b * b)` without overflow.
inline Tensor hypot(const Tensor& a, const Tensor& b) {
  return detail::call_named("hypot", {a, b});
}
inline const Tensor& hypot_(const Tensor& a, const Tensor& b) {
  return detail::call_named_("hypot_", a, {b});
}
/// `x` times two to the power of `exponent`.
inline Tensor ldexp(const Tensor& x, const Tensor& exponent) {
  return detail::call_named("ldexp.Tensor", {x, exponent});
}
inline const Tensor& ldexp_(const Tensor& x, const Tensor& exponent) {
  return detail::call_named_("ldexp_", x, {exponent});
}
/// 0 below zero, `values` at zero, and 1 above.
inline Tensor heaviside(const Tensor& x, const Tensor& values) {
  return detail::call_named("heaviside", {x, values});
}
inline const Tensor& heaviside_(const Tensor& x, const Tensor& values) {
  return detail::call_named_("heaviside_", x, {values});
}
/// `pow` in float64.
inline Tensor float_power(const Operand& base, const Operand& exponent) {
  return detail::call_named("float_power.Tensor_Tensor", {base, exponent});
}
inline const Tensor& float_power_(const Tensor& base, const Operand& exponent) {
  return detail::call_named_("float_power_.Tensor", base, {exponent});
}
/// `x * log(y)`, and zero where `x` is.
inline Tensor xlogy(const Operand& x, const Operand& y) {
  return detail::call_named("xlogy.Tensor", {x, y});
}
inline const Tensor& xlogy_(const Tensor& x, const Operand& y) {
  return detail::call_named_("xlogy_.Tensor", x, {y});
}
inline Tensor clamp_min(const Tensor& x, const Operand& min) {
  return detail::call_named("clamp_min.Tensor", {x, min});
}
inline const Tensor& clamp_min_(const Tensor& x, const Operand& min) {
  return detail::call_named_("clamp_min_.Tensor", x, {min});
}
inline Tensor clamp_max(const Tensor& x, const Operand& max) {
  return detail::call_named("clamp_max.Tensor", {x, max});
}
inline const Tensor& clamp_max_(const Tensor& x, const Operand& max) {
  return detail::call_named_("clamp_max_.Tensor", x, {max});
}
/// `log(exp(a) + exp(b))` without overflow.
inline Tensor logaddexp(const Tensor& a, const Tensor& b) {
  return detail::call_named("logaddexp", {a, b});
}
/// The same in base 2.
inline Tensor logaddexp2(const Tensor& a, const Tensor& b) {
  return detail::call_named("logaddexp2", {a, b});
}
/// Like `maximum`, but a number wins over NaN.
inline Tensor fmax(const Tensor& a, const Tensor& b) { return detail::call_named("fmax", {a, b}); }
inline Tensor fmin(const Tensor& a, const Tensor& b) { return detail::call_named("fmin", {a, b}); }
/// `b - alpha * a`.
inline Tensor rsub(const Tensor& a, const Operand& b, const Scalar& alpha = 1) {
  return detail::call_named("rsub.Tensor", {a, b, alpha});
}

struct MantissaAndExponent {
  Tensor mantissa;
  Tensor exponent;
};

/// The inverse of `ldexp`, with mantissas whose magnitude is in [0.5, 1).
inline MantissaAndExponent frexp(const Tensor& x) {
  return detail::call_named_pair<MantissaAndExponent>("frexp.Tensor", {x});
}

// These give bools.
inline Tensor signbit(const Tensor& x) { return detail::call_named("signbit", {x}); }
inline Tensor isposinf(const Tensor& x) { return detail::call_named("isposinf", {x}); }
inline Tensor isneginf(const Tensor& x) { return detail::call_named("isneginf", {x}); }
/// Whether `|a - b| <= atol + rtol * |b|`.
inline Tensor isclose(const Tensor& a, const Tensor& b, double rtol = 1e-5, double atol = 1e-8,
                      bool equal_nan = false) {
  return detail::call_named("isclose", {a, b, rtol, atol, equal_nan});
}

// These read values, and so throw TraceError inside `compile`.

/// Whether `isclose` holds everywhere.
bool allclose(const Tensor& a, const Tensor& b, double rtol = 1e-5, double atol = 1e-8,
              bool equal_nan = false);
/// Whether the sizes and all elements are equal.
bool equal(const Tensor& a, const Tensor& b);

// NumPy's names for functions of pointwise/.
inline Tensor absolute(const Tensor& x) { return detail::call_named("absolute", {x}); }
inline Tensor negative(const Tensor& x) { return detail::call_named("negative", {x}); }
inline Tensor arcsin(const Tensor& x) { return detail::call_named("arcsin", {x}); }
inline Tensor arccos(const Tensor& x) { return detail::call_named("arccos", {x}); }
inline Tensor arctan(const Tensor& x) { return detail::call_named("arctan", {x}); }
inline Tensor arcsinh(const Tensor& x) { return detail::call_named("arcsinh", {x}); }
inline Tensor arccosh(const Tensor& x) { return detail::call_named("arccosh", {x}); }
inline Tensor arctanh(const Tensor& x) { return detail::call_named("arctanh", {x}); }
inline Tensor arctan2(const Operand& y, const Operand& x) {
  return detail::call_named("arctan2", {y, x});
}
inline Tensor subtract(const Operand& a, const Operand& b, const Scalar& alpha = 1) {
  return detail::call_named("subtract.Tensor", {a, b, alpha});
}
inline Tensor multiply(const Operand& a, const Operand& b) {
  return detail::call_named("multiply.Tensor", {a, b});
}
inline Tensor divide(const Operand& a, const Operand& b) {
  return detail::call_named("divide.Tensor", {a, b});
}
inline Tensor true_divide(const Operand& a, const Operand& b) {
  return detail::call_named("true_divide.Tensor", {a, b});
}
inline Tensor clip(const Tensor& x, const std::optional<Operand>& min,
                   const std::optional<Operand>& max = {}) {
  return detail::call_named("clip", {x, min, max});
}

}  // namespace taper

TAPER_API_END
