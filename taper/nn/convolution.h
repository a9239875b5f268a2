#pragma once

// Convolution layers. Weight and bias start uniform within ±1 / sqrt(fan-in), as in PyTorch.

#include <cstdint>

#include "taper/core/base/export.h"
#include "taper/nn/module.h"
#include "taper/ops/functions/spatial.h"
#include "taper/ops/nn/convolution.h"

TAPER_API_BEGIN

namespace taper::nn {

/// Those of `conv2d`, and the layer's own.
struct ConvOptions {
  Dims stride = 1;
  Dims padding = 0;
  Dims dilation = 1;
  int64_t groups = 1;
  bool same_padding = false;
  bool bias = true;
  DType dtype = DType::Float32;
  /// What the padding holds.
  PadMode padding_mode = PadMode::Constant;
};

/// A convolution over `rank` spatial dimensions, as in `Conv2d(3, 16, 3, {.padding = 1})`.
template <int rank>
class Conv : public Layer {
 public:
  Conv(int64_t in_channels, int64_t out_channels, const Dims& kernel_size,
       const ConvOptions& options = {});

  Tensor operator()(const Tensor& x) const override;

  Attribute weight;  // [out_channels, in_channels / groups, kernel...]
  Attribute bias;

 private:
  ConvOptions options_;
};

using Conv1d = Conv<1>;
using Conv2d = Conv<2>;
using Conv3d = Conv<3>;

/// Those of `conv_transpose2d`, and the layer's own.
struct ConvTransposeOptions {
  Dims stride = 1;
  Dims padding = 0;
  Dims output_padding = 0;
  Dims dilation = 1;
  int64_t groups = 1;
  bool bias = true;
  DType dtype = DType::Float32;
};

/// A transposed convolution over `rank` spatial dimensions.
template <int rank>
class ConvTranspose : public Layer {
 public:
  ConvTranspose(int64_t in_channels, int64_t out_channels, const Dims& kernel_size,
                const ConvTransposeOptions& options = {});

  Tensor operator()(const Tensor& x) const override;

  Attribute weight;  // [in_channels, out_channels / groups, kernel...]
  Attribute bias;

 private:
  taper::ConvTransposeOptions options_;
};

using ConvTranspose1d = ConvTranspose<1>;
using ConvTranspose2d = ConvTranspose<2>;
using ConvTranspose3d = ConvTranspose<3>;

}  // namespace taper::nn

namespace taper::detail {
/// What a convolution layer computes.
Tensor convolve_as_layer(int64_t rank, const Tensor& x, const Tensor& weight, const Tensor& bias,
                         const nn::ConvOptions& options);
}  // namespace taper::detail

TAPER_API_END
