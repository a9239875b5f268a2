#pragma once

// PyTorch's torch.special. Each turns integers and bools into float32.

#include <cstdint>
#include <optional>

#include "taper/core/base/export.h"
#include "taper/ops/functions/by_name.h"
#include "taper/ops/functions/pointwise.h"
#include "taper/ops/nn/normalization.h"
#include "taper/ops/pointwise/unary.h"
#include "taper/ops/reduction/statistics.h"

TAPER_API_BEGIN

namespace taper::special {

/// `-x * log(x)`: 0 at zero, and minus infinity below.
inline Tensor entr(const Tensor& x) { return detail::call_named("special_entr", {x}); }
/// `exp(x * x) * erfc(x)` without overflow.
inline Tensor erfcx(const Tensor& x) { return detail::call_named("special_erfcx", {x}); }
/// `x * log1p(y)`, and zero where `x` is.
inline Tensor xlog1py(const Operand& x, const Operand& y) {
  return detail::call_named("special_xlog1py", {x, y});
}

// The standard normal distribution function, its logarithm and its inverse.
inline Tensor ndtr(const Tensor& x) { return detail::call_named("special_ndtr", {x}); }
inline Tensor log_ndtr(const Tensor& x) { return detail::call_named("special_log_ndtr", {x}); }
inline Tensor ndtri(const Tensor& x) { return detail::call_named("special_ndtri", {x}); }

// Modified Bessel functions of the first kind. Those that end in `e` are scaled by `exp(-|x|)`, and
// those with long names have no gradient.
inline Tensor i0e(const Tensor& x) { return detail::call_named("special_i0e", {x}); }
inline Tensor i1(const Tensor& x) { return detail::call_named("special_i1", {x}); }
inline Tensor i1e(const Tensor& x) { return detail::call_named("special_i1e", {x}); }
inline Tensor modified_bessel_i0(const Tensor& x) {
  return detail::call_named("special_modified_bessel_i0", {x});
}
inline Tensor modified_bessel_i1(const Tensor& x) {
  return detail::call_named("special_modified_bessel_i1", {x});
}

// SciPy's names for `sigmoid`, `lgamma`, `mvlgamma` and `digamma`.
inline Tensor expit(const Tensor& x) { return detail::call_named("special_expit", {x}); }
inline Tensor gammaln(const Tensor& x) { return detail::call_named("special_gammaln", {x}); }
inline Tensor multigammaln(const Tensor& x, int64_t p) {
  return detail::call_named("special_multigammaln", {x, p});
}
inline Tensor psi(const Tensor& x) { return detail::call_named("special_psi", {x}); }

using taper::digamma;
using taper::erf;
using taper::erfc;
using taper::erfinv;
using taper::exp2;
using taper::expm1;
using taper::i0;
using taper::log1p;
using taper::log_softmax;
using taper::logit;
using taper::logsumexp;
using taper::polygamma;
using taper::round;
using taper::sinc;
using taper::softmax;
using taper::xlogy;

}  // namespace taper::special

TAPER_API_END
