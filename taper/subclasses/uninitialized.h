#pragma once

// Parameters whose sizes are not known yet, and layers that learn them from their first input.

#include "taper/core/base/export.h"
#include "taper/nn/convolution.h"
#include "taper/nn/layers.h"

TAPER_API_BEGIN

namespace taper::nn {

/// An empty tensor that allows `to`, `detach` and `clone`, and throws ValueError in any other
/// operator. `set_data` makes it an ordinary tensor, and keeps its identity.
Tensor uninitialized_parameter(DType dtype = DType::Float32);

bool is_uninitialized(const Tensor& x);

// The first call of these layers gives their parameters sizes and values. It must not be inside
// `compile` or overlap another call, and must come before loading weights or making an optimizer.

/// `Linear`, without `in_features`.
class LazyLinear : public Layer {
 public:
  explicit LazyLinear(int64_t out_features, const LinearOptions& options = {});

  Tensor operator()(const Tensor& x) const override;

  Attribute weight;
  Attribute bias;

 private:
  int64_t out_features_;
};

/// `Conv`, without `in_channels`.
template <int rank>
class LazyConv : public Layer {
 public:
  LazyConv(int64_t out_channels, Dims kernel_size, const ConvOptions& options = {});

  Tensor operator()(const Tensor& x) const override;

  Attribute weight;
  Attribute bias;

 private:
  int64_t out_channels_;
  Dims kernel_size_;
  ConvOptions options_;
};

using LazyConv1d = LazyConv<1>;
using LazyConv2d = LazyConv<2>;
using LazyConv3d = LazyConv<3>;

}  // namespace taper::nn

TAPER_API_END
