#pragma once

// Layers that normalize [batch, channels, ...]. Weights start as ones and biases as zeros.

#include <cstdint>
#include <optional>

#include "taper/core/base/export.h"
#include "taper/nn/module.h"

TAPER_API_BEGIN

namespace taper::nn {

struct BatchNormOptions {
  double eps = 1e-5;
  /// Without it, the running statistics are the plain average over all batches.
  std::optional<double> momentum = 0.1;
  /// Without it there is neither a weight nor a bias.
  bool affine = true;
  /// Without it there are no buffers, and `eval()` too uses each batch's statistics.
  bool track_running_stats = true;
  bool bias = true;
  DType dtype = DType::Float32;
};

/// The state that batch and instance normalization share.
class ChannelNorm : public Layer {
 public:
  Attribute weight;
  Attribute bias;
  Attribute running_mean;
  Attribute running_var;
  Attribute num_batches_tracked;

 protected:
  ChannelNorm(int64_t num_features, const BatchNormOptions& options);
};

/// `batch_norm` with `rank` spatial dimensions: by each batch's statistics while training, and by
/// the running ones after `eval()`. BatchNorm1d also takes [batch, channels].
template <int rank>
class BatchNorm : public ChannelNorm {
 public:
  explicit BatchNorm(int64_t num_features, const BatchNormOptions& options = {});

  Tensor operator()(const Tensor& x) const override;

 private:
  Tensor normalize_and_average(const Tensor& x) const;

  double eps_;
  std::optional<double> momentum_;
};

using BatchNorm1d = BatchNorm<1>;
using BatchNorm2d = BatchNorm<2>;
using BatchNorm3d = BatchNorm<3>;

/// As in BatchNormOptions, but by default without any state.
struct InstanceNormOptions {
  double eps = 1e-5;
  double momentum = 0.1;
  bool affine = false;
  bool track_running_stats = false;
  bool bias = true;
  DType dtype = DType::Float32;
};

/// `instance_norm` with `rank` spatial dimensions. The batch may be left out.
template <int rank>
class InstanceNorm : public ChannelNorm {
 public:
  explicit InstanceNorm(int64_t num_features, const InstanceNormOptions& options = {});

  Tensor operator()(const Tensor& x) const override;

 private:
  double eps_;
  double momentum_;
};

using InstanceNorm1d = InstanceNorm<1>;
using InstanceNorm2d = InstanceNorm<2>;
using InstanceNorm3d = InstanceNorm<3>;

struct GroupNormOptions {
  double eps = 1e-5;
  /// Without it there is neither a weight nor a bias.
  bool affine = true;
  bool bias = true;
  DType dtype = DType::Float32;
};

/// `group_norm`, which is the same in training and after `eval()`.
class GroupNorm : public Layer {
 public:
  GroupNorm(int64_t num_groups, int64_t num_channels, const GroupNormOptions& options = {});

  Tensor operator()(const Tensor& x) const override;

  Attribute weight;
  Attribute bias;

 private:
  int64_t num_groups_;
  double eps_;
};

}  // namespace taper::nn

TAPER_API_END
