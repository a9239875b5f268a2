#include "taper/nn/convolution.h"

#include <array>

#include "taper/nn/initialization.h"
#include "taper/ops/nn/spatial.h"

namespace taper::nn {
namespace {

int64_t fan_in(const Shape& sizes) { return numel({sizes.begin() + 1, sizes.end()}).value(); }

/// [first, second / groups, kernel...]
Tensor initial_weight(int64_t first, int64_t second, const Dims& kernel_size, int64_t rank,
                      int64_t groups, DType dtype) {
  if (groups < 1 || first % groups != 0 || second % groups != 0) {
    detail::fail<ValueError>(
        "a convolution's {} and {} channels must each split into {} equal groups.", first, second,
        groups);
  }
  Shape sizes = {first, second / groups};
  for (const int64_t size : detail::per_dimension(kernel_size, rank, "kernel_size", 1)) {
    sizes.push_back(size);
  }
  return detail::uniform_by_fan_in(sizes, fan_in(sizes), dtype);
}

Tensor initial_bias(int64_t channels, const Tensor& weight) {
  return detail::uniform_by_fan_in({channels}, fan_in(weight.sizes()), weight.dtype());
}

}  // namespace

template <int rank>
Conv<rank>::Conv(int64_t in_channels, int64_t out_channels, const Dims& kernel_size,
                 const ConvOptions& options)
    : weight(register_parameter("weight", initial_weight(out_channels, in_channels, kernel_size,
                                                         rank, options.groups, options.dtype))),
      bias(
          register_parameter("bias", options.bias ? initial_bias(out_channels, weight) : Tensor())),
      options_{.stride = options.stride,
               .padding = options.padding,
               .dilation = options.dilation,
               .groups = options.groups,
               .same_padding = options.same_padding} {}

template <int rank>
Tensor Conv<rank>::operator()(const Tensor& x) const {
  return std::array{conv1d, conv2d, conv3d}[rank - 1](x, weight, bias, options_);
}

template <int rank>
ConvTranspose<rank>::ConvTranspose(int64_t in_channels, int64_t out_channels,
                                   const Dims& kernel_size, const ConvTransposeOptions& options)
    : weight(register_parameter("weight", initial_weight(in_channels, out_channels, kernel_size,
                                                         rank, options.groups, options.dtype))),
      bias(
          register_parameter("bias", options.bias ? initial_bias(out_channels, weight) : Tensor())),
      options_{.stride = options.stride,
               .padding = options.padding,
               .output_padding = options.output_padding,
               .dilation = options.dilation,
               .groups = options.groups} {}

template <int rank>
Tensor ConvTranspose<rank>::operator()(const Tensor& x) const {
  constexpr std::array functions = {conv_transpose1d, conv_transpose2d, conv_transpose3d};
  return functions[rank - 1](x, weight, bias, options_);
}

template class Conv<1>;
template class Conv<2>;
template class Conv<3>;
template class ConvTranspose<1>;
template class ConvTranspose<2>;
template class ConvTranspose<3>;

}  // namespace taper::nn
