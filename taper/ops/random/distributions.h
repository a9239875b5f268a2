#pragma once

// Further distributions. As in random.h, the values are not those of PyTorch.

#include <optional>

#include "taper/core/base/export.h"
#include "taper/core/tensor/tensor.h"

TAPER_API_BEGIN

namespace taper {

/// Normal values of the sizes to which the two broadcast. Their gradient is zero, as in PyTorch:
/// `mean + std * randn_like(mean)` has one that a model can learn from.
Tensor normal(const Operand& mean, const Operand& std);
/// Counts with the given means.
Tensor poisson(const Tensor& rates);
/// The successes among `count` trials, each with `probability`. Both are floating.
Tensor binomial(const Tensor& count, const Tensor& probability);
/// Gamma-distributed values of scale one, with a gradient in the concentration.
Tensor standard_gamma(const Tensor& concentration);

// These overwrite `x`.
const Tensor& exponential_(const Tensor& x, double rate = 1);
const Tensor& cauchy_(const Tensor& x, double median = 0, double sigma = 1);
/// Values whose logarithms have that mean and deviation.
const Tensor& log_normal_(const Tensor& x, double mean = 1, double std = 2);
/// The number of trials up to the first success, which has the probability `p`.
const Tensor& geometric_(const Tensor& x, double p);
/// Integers in [from, to). Without `to`, they reach as far as the dtype holds every integer.
const Tensor& random_(const Tensor& x, int64_t from = 0, std::optional<int64_t> to = {});

/// `leaky_relu` with a slope for each element that is uniform on [lower, upper), or with their mean
/// outside training.
Tensor rrelu(const Tensor& x, double lower = 1.0 / 8, double upper = 1.0 / 3,
             bool training = false);

}  // namespace taper

TAPER_API_END
