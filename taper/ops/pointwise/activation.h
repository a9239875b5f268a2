#pragma once

// Activation functions. A name that ends in `_` overwrites its argument.

#include "taper/core/base/export.h"
#include "taper/core/tensor/tensor.h"

TAPER_API_BEGIN

namespace taper {

enum class GeluApproximation : bool { None, Tanh };

Tensor relu(const Tensor& x);
/// `x` where it is positive, and `negative_slope * x` elsewhere.
Tensor leaky_relu(const Tensor& x, const Scalar& negative_slope = 0.01);
Tensor sigmoid(const Tensor& x);
/// `x * sigmoid(x)`.
Tensor silu(const Tensor& x);
/// `x` times the standard normal distribution function at `x`.
Tensor gelu(const Tensor& x, GeluApproximation approximate = GeluApproximation::None);
/// `log(1 + exp(beta * x)) / beta`, and `x` itself once `beta * x` exceeds `threshold`.
Tensor softplus(const Tensor& x, const Scalar& beta = 1, const Scalar& threshold = 20);

const Tensor& relu_(const Tensor& x);
const Tensor& leaky_relu_(const Tensor& x, const Scalar& negative_slope = 0.01);
const Tensor& sigmoid_(const Tensor& x);
const Tensor& silu_(const Tensor& x);
const Tensor& gelu_(const Tensor& x, GeluApproximation approximate = GeluApproximation::None);

}  // namespace taper

TAPER_API_END
