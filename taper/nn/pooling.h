#pragma once

// Pooling layers over `rank` spatial dimensions, as in `MaxPool2d(3, {.stride = 2})`.

#include <array>
#include <cstdint>
#include <utility>

#include "taper/core/base/export.h"
#include "taper/nn/module.h"
#include "taper/ops/functions/spatial.h"
#include "taper/ops/nn/pooling.h"

TAPER_API_BEGIN

namespace taper::nn {

template <int rank>
class MaxPool : public Layer {
 public:
  explicit MaxPool(Dims kernel_size, MaxPoolOptions options = {})
      : kernel_size_(std::move(kernel_size)), options_(std::move(options)) {}

  Tensor operator()(const Tensor& x) const override {
    return std::array{max_pool1d, max_pool2d, max_pool3d}[rank - 1](x, kernel_size_, options_);
  }
  ValuesAndIndices with_indices(const Tensor& x) const {
    constexpr std::array pools = {max_pool1d_with_indices, max_pool2d_with_indices,
                                  max_pool3d_with_indices};
    return pools[rank - 1](x, kernel_size_, options_);
  }

 private:
  Dims kernel_size_;
  MaxPoolOptions options_;
};

using MaxPool1d = MaxPool<1>;
using MaxPool2d = MaxPool<2>;
using MaxPool3d = MaxPool<3>;

template <int rank>
class AvgPool : public Layer {
 public:
  explicit AvgPool(Dims kernel_size, AvgPoolOptions options = {})
      : kernel_size_(std::move(kernel_size)), options_(std::move(options)) {}

  Tensor operator()(const Tensor& x) const override {
    return std::array{avg_pool1d, avg_pool2d, avg_pool3d}[rank - 1](x, kernel_size_, options_);
  }

 private:
  Dims kernel_size_;
  AvgPoolOptions options_;
};

using AvgPool1d = AvgPool<1>;
using AvgPool2d = AvgPool<2>;
using AvgPool3d = AvgPool<3>;

/// Pools to a fixed size, as in `AdaptiveAvgPool2d(1)` or `AdaptiveMaxPool2d({rows, columns})`.
template <Tensor (*pool)(const Tensor&, const Shape&)>
class AdaptivePool : public Layer {
 public:
  explicit AdaptivePool(Shape output_size) : output_size_(std::move(output_size)) {}
  explicit AdaptivePool(int64_t output_size) : output_size_{output_size} {}

  Tensor operator()(const Tensor& x) const override { return pool(x, output_size_); }

 private:
  Shape output_size_;
};

using AdaptiveAvgPool1d = AdaptivePool<adaptive_avg_pool1d>;
using AdaptiveAvgPool2d = AdaptivePool<adaptive_avg_pool2d>;
using AdaptiveAvgPool3d = AdaptivePool<adaptive_avg_pool3d>;
using AdaptiveMaxPool1d = AdaptivePool<adaptive_max_pool1d>;
using AdaptiveMaxPool2d = AdaptivePool<adaptive_max_pool2d>;
using AdaptiveMaxPool3d = AdaptivePool<adaptive_max_pool3d>;

}  // namespace taper::nn

TAPER_API_END
