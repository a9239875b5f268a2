#pragma once

// Convolutions of [batch, channels, spatial dimensions...], where the batch may be left out. The
// result has its channels last in memory if the input or the weight has.
//
// A list in the options holds a number for each spatial dimension, or one for all:
//
//     conv2d(x, weight, bias, {.stride = 2, .padding = {1, 0}})

#include "taper/core/base/export.h"
#include "taper/core/tensor/tensor.h"

TAPER_API_BEGIN

namespace taper {

struct ConvOptions {
  Dims stride = 1;
  /// Zeros on both sides.
  Dims padding = 0;
  /// The distance between the kernel's elements.
  Dims dilation = 1;
  /// Splits the channels of input and result into so many independent parts.
  int64_t groups = 1;
  /// PyTorch's `padding="same"`: pads so that the result has the input's spatial sizes. Excludes
  /// `stride` and `padding`.
  bool same_padding = false;
};

// `weight` is [out channels, in channels / groups, kernel...] and `bias` is [out channels].
Tensor conv1d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
              const ConvOptions& options = {});
Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
              const ConvOptions& options = {});
Tensor conv3d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
              const ConvOptions& options = {});

/// Those of the convolution to transpose, so `padding` shrinks the result.
struct ConvTransposeOptions {
  Dims stride = 1;
  Dims padding = 0;
  /// Lengthens the result at its end. It is less than the stride or the dilation.
  Dims output_padding = 0;
  Dims dilation = 1;
  int64_t groups = 1;
};

// Each is the gradient of a convolution with respect to its input, plus `bias`. `weight` is
// [in channels, out channels / groups, kernel...].
Tensor conv_transpose1d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                        const ConvTransposeOptions& options = {});
Tensor conv_transpose2d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                        const ConvTransposeOptions& options = {});
Tensor conv_transpose3d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                        const ConvTransposeOptions& options = {});

}  // namespace taper

TAPER_API_END
