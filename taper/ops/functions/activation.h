#pragma once

// More activation functions. A name that ends in `_` overwrites its argument.

#include <cstdint>
#include <optional>

#include "taper/core/base/export.h"
#include "taper/ops/functions/by_name.h"

TAPER_API_BEGIN

namespace taper {

/// `x` where it is positive, and `alpha * (exp(x) - 1)` elsewhere.
inline Tensor elu(const Tensor& x, const Scalar& alpha = 1) {
  return detail::call_named("elu", {x, alpha, 1, 1});
}
inline const Tensor& elu_(const Tensor& x, const Scalar& alpha = 1) {
  return detail::call_named_("elu_", x, {alpha, 1, 1});
}
/// `x` where it is positive, and `alpha * (exp(x / alpha) - 1)` elsewhere.
inline Tensor celu(const Tensor& x, const Scalar& alpha = 1) {
  return detail::call_named("celu", {x, alpha});
}
inline const Tensor& celu_(const Tensor& x, const Scalar& alpha = 1) {
  return detail::call_named_("celu_", x, {alpha});
}
/// `elu`, scaled so that it keeps a mean of 0 and a variance of 1.
inline Tensor selu(const Tensor& x) { return detail::call_named("selu", {x}); }
inline const Tensor& selu_(const Tensor& x) { return detail::call_named_("selu_", x); }
/// Limits `x` to [min_val, max_val].
inline Tensor hardtanh(const Tensor& x, const Scalar& min_val = -1, const Scalar& max_val = 1) {
  return detail::call_named("hardtanh", {x, min_val, max_val});
}
inline const Tensor& hardtanh_(const Tensor& x, const Scalar& min_val = -1,
                               const Scalar& max_val = 1) {
  return detail::call_named_("hardtanh_", x, {min_val, max_val});
}
/// Limits `x` to [0, 6].
inline Tensor relu6(const Tensor& x) { return detail::call_named("relu6", {x}); }
inline const Tensor& relu6_(const Tensor& x) { return detail::call_named_("relu6_", x); }
/// `relu6(x + 3) / 6`.
inline Tensor hardsigmoid(const Tensor& x) { return detail::call_named("hardsigmoid", {x}); }
inline const Tensor& hardsigmoid_(const Tensor& x) {
  return detail::call_named_("hardsigmoid_", x);
}
/// `x * hardsigmoid(x)`.
inline Tensor hardswish(const Tensor& x) { return detail::call_named("hardswish", {x}); }
inline const Tensor& hardswish_(const Tensor& x) { return detail::call_named_("hardswish_", x); }
/// `x * tanh(softplus(x))`.
inline Tensor mish(const Tensor& x) { return detail::call_named("mish", {x}); }
inline const Tensor& mish_(const Tensor& x) { return detail::call_named_("mish_", x); }
/// `x` where it exceeds `limit`, and `value` elsewhere.
inline Tensor threshold(const Tensor& x, const Scalar& limit, const Scalar& value) {
  return detail::call_named("threshold", {x, limit, value});
}
inline const Tensor& threshold_(const Tensor& x, const Scalar& limit, const Scalar& value) {
  return detail::call_named_("threshold_", x, {limit, value});
}
/// Zero within ±lambda, and `x` elsewhere.
inline Tensor hardshrink(const Tensor& x, const Scalar& lambda = 0.5) {
  return detail::call_named("hardshrink", {x, lambda});
}
/// Zero within ±lambda, and `x` moved toward zero by `lambda` elsewhere.
inline Tensor softshrink(const Tensor& x, const Scalar& lambda = 0.5) {
  return detail::call_named("softshrink", {x, lambda});
}
/// `log(sigmoid(x))` without overflow.
inline Tensor logsigmoid(const Tensor& x) { return detail::call_named("log_sigmoid", {x}); }
/// The first half along `dim`, times the sigmoid of the second half.
inline Tensor glu(const Tensor& x, int64_t dim = -1) { return detail::call_named("glu", {x, dim}); }
/// `leaky_relu` with the slopes in `weight`: one for all, or one for each channel in dimension 1.
inline Tensor prelu(const Tensor& x, const Tensor& weight) {
  return detail::call_named("prelu", {x, weight});
}

/// `x / (1 + |x|)`.
Tensor softsign(const Tensor& x);
/// `x - tanh(x)`.
Tensor tanhshrink(const Tensor& x);
/// `softmax` of `-x`.
Tensor softmin(const Tensor& x, int64_t dim, std::optional<DType> dtype = {});
/// `softmax` of the logits plus Gumbel noise, at the temperature `tau`. With `hard` the result is
/// one-hot, but has the gradient of the soft one.
Tensor gumbel_softmax(const Tensor& logits, double tau = 1, bool hard = false, int64_t dim = -1);

}  // namespace taper

TAPER_API_END
