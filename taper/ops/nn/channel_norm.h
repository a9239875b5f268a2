#pragma once

// Normalizations of [batch, channels, ...]. Weights, biases and statistics have one element for
// each channel, and may be left out.

#include "taper/core/base/export.h"
#include "taper/core/tensor/tensor.h"

TAPER_API_BEGIN

namespace taper {

struct BatchNormOptions {
  /// Uses the batch's statistics, and moves the running ones toward them.
  bool training = false;
  /// The batch's share in the new running statistics.
  double momentum = 0.1;
  double eps = 1e-5;
};

/// Gives each channel zero mean and unit variance, then scales by `weight` and adds `bias`. The
/// running statistics get no gradient. Training updates them in place, with the unbiased variance.
Tensor batch_norm(const Tensor& x, const Tensor& running_mean, const Tensor& running_var,
                  const Tensor& weight = {}, const Tensor& bias = {},
                  const BatchNormOptions& options = {});

/// The same with the statistics of each sample, over each of `num_groups` runs of channels.
Tensor group_norm(const Tensor& x, int64_t num_groups, const Tensor& weight = {},
                  const Tensor& bias = {}, double eps = 1e-5);

}  // namespace taper

TAPER_API_END
