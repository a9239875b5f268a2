#include "taper/nn/channel_norm.h"

#include "taper/core/base/fail.h"
#include "taper/nn/initialization.h"
#include "taper/ops/functions/layers.h"
#include "taper/ops/nn/channel_norm.h"
#include "taper/ops/pointwise/infix.h"
#include "taper/ops/pointwise/ternary.h"

namespace taper::nn {

using detail::fail;
using detail::filled_if;

ChannelNorm::ChannelNorm(int64_t num_features, const BatchNormOptions& options)
    : weight(register_parameter("weight",
                                filled_if(options.affine, {num_features}, 1, options.dtype))),
      bias(register_parameter(
          "bias", filled_if(options.affine && options.bias, {num_features}, 0, options.dtype))),
      running_mean(register_buffer("running_mean", filled_if(options.track_running_stats,
                                                             {num_features}, 0, options.dtype))),
      running_var(register_buffer(
          "running_var", filled_if(options.track_running_stats, {num_features}, 1, options.dtype))),
      num_batches_tracked(register_buffer(
          "num_batches_tracked", filled_if(options.track_running_stats, {}, 0, DType::Int64))) {}

template <int rank>
BatchNorm<rank>::BatchNorm(int64_t num_features, const BatchNormOptions& options)
    : ChannelNorm(num_features, options), eps_(options.eps), momentum_(options.momentum) {}

template <int rank>
Tensor BatchNorm<rank>::operator()(const Tensor& x) const {
  if (x.dim() != rank + 2 && (rank != 1 || x.dim() != 2)) {
    fail<ShapeError>(
        "BatchNorm{}d: the input {} must have {}{} dimensions, starting with batch and channels.",
        rank, to_string(x.sizes()), rank == 1 ? "2 or " : "", rank + 2);
  }
  if (!running_mean->defined()) {
    return batch_norm(x, {}, {}, weight, bias, {.training = true, .eps = eps_});
  }
  if (!is_training()) return batch_norm(x, running_mean, running_var, weight, bias, {.eps = eps_});
  Tensor y = momentum_ ? batch_norm(x, running_mean, running_var, weight, bias,
                                    {.training = true, .momentum = *momentum_, .eps = eps_})
                       : normalize_and_average(x);
  num_batches_tracked->add_(1);
  return y;
}

// The batch's share stays a tensor, so that one compiled program serves every step.
template <int rank>
Tensor BatchNorm<rank>::normalize_and_average(const Tensor& x) const {
  const Tensor mean = running_mean->clone();
  const Tensor variance = running_var->clone();
  Tensor y =
      batch_norm(x, mean, variance, weight, bias, {.training = true, .momentum = 1, .eps = eps_});
  const Tensor count = (*num_batches_tracked + 1).to(DType::Float64);
  const Tensor share = reciprocal(count).to(mean.dtype());
  lerp_(running_mean, mean, share);
  lerp_(running_var, variance, share);
  return y;
}

template class BatchNorm<1>;
template class BatchNorm<2>;
template class BatchNorm<3>;

template <int rank>
InstanceNorm<rank>::InstanceNorm(int64_t num_features, const InstanceNormOptions& options)
    : ChannelNorm(num_features, {.affine = options.affine,
                                 .track_running_stats = options.track_running_stats,
                                 .bias = options.bias,
                                 .dtype = options.dtype}),
      eps_(options.eps),
      momentum_(options.momentum) {}

template <int rank>
Tensor InstanceNorm<rank>::operator()(const Tensor& x) const {
  if (x.dim() == rank + 1) return (*this)(x.unsqueeze(0)).squeeze(0);
  if (x.dim() != rank + 2) {
    fail<ShapeError>(
        "InstanceNorm{}d: the input {} must have {} dimensions, or {} without a batch.", rank,
        to_string(x.sizes()), rank + 2, rank + 1);
  }
  return instance_norm(x, running_mean, running_var, weight, bias,
                       {!running_mean->defined() || is_training(), momentum_, eps_});
}

template class InstanceNorm<1>;
template class InstanceNorm<2>;
template class InstanceNorm<3>;

GroupNorm::GroupNorm(int64_t num_groups, int64_t num_channels, const GroupNormOptions& options)
    : weight(register_parameter("weight",
                                filled_if(options.affine, {num_channels}, 1, options.dtype))),
      bias(register_parameter(
          "bias", filled_if(options.affine && options.bias, {num_channels}, 0, options.dtype))),
      num_groups_(num_groups),
      eps_(options.eps) {
  if (num_groups < 1 || num_channels % num_groups != 0) {
    fail<ValueError>("GroupNorm: {} channels do not split into {} equal groups", num_channels,
                     num_groups);
  }
}

Tensor GroupNorm::operator()(const Tensor& x) const {
  return group_norm(x, num_groups_, weight, bias, eps_);
}

}  // namespace taper::nn
