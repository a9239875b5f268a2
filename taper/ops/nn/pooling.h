#pragma once

// Pooling over the spatial dimensions of [batch, channels, ...], where the batch may be left out.
// A list holds a number for each spatial dimension, or one for all.

#include <optional>

#include "taper/core/base/export.h"
#include "taper/core/tensor/tensor.h"

TAPER_API_BEGIN

namespace taper {

struct MaxPoolOptions {
  /// The kernel's size if left out.
  Dims stride;
  /// On both sides, and at most half the kernel's size.
  Dims padding = 0;
  /// The distance between the kernel's elements.
  Dims dilation = 1;
  /// Keeps a last window that reaches past the end.
  bool ceil_mode = false;
};

// The largest element of each window, where NaN counts as largest. The first of equal elements
// takes the gradient, or the last NaN.
Tensor max_pool1d(const Tensor& x, const Dims& kernel_size, const MaxPoolOptions& options = {});
Tensor max_pool2d(const Tensor& x, const Dims& kernel_size, const MaxPoolOptions& options = {});
Tensor max_pool3d(const Tensor& x, const Dims& kernel_size, const MaxPoolOptions& options = {});

/// Those that MaxPoolOptions also has mean the same.
struct AvgPoolOptions {
  Dims stride;
  Dims padding = 0;
  bool ceil_mode = false;
  /// Whether the padding counts as zeros, or not at all.
  bool count_include_pad = true;
  /// Divides each sum instead of the count. Only for two and three dimensions.
  std::optional<int64_t> divisor_override;
};

// The mean of each window. That of integers is truncated.
Tensor avg_pool1d(const Tensor& x, const Dims& kernel_size, const AvgPoolOptions& options = {});
Tensor avg_pool2d(const Tensor& x, const Dims& kernel_size, const AvgPoolOptions& options = {});
Tensor avg_pool3d(const Tensor& x, const Dims& kernel_size, const AvgPoolOptions& options = {});

// Means of windows that are spread evenly, so that the result's spatial sizes are `output_size`.
Tensor adaptive_avg_pool1d(const Tensor& x, const Shape& output_size);
Tensor adaptive_avg_pool2d(const Tensor& x, const Shape& output_size);
Tensor adaptive_avg_pool3d(const Tensor& x, const Shape& output_size);

// The largest elements of those windows, chosen as in `max_pool2d`.
Tensor adaptive_max_pool1d(const Tensor& x, const Shape& output_size);
Tensor adaptive_max_pool2d(const Tensor& x, const Shape& output_size);
Tensor adaptive_max_pool3d(const Tensor& x, const Shape& output_size);

}  // namespace taper

TAPER_API_END
