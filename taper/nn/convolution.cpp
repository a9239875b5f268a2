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
      options_(options) {}

template <int rank>
Tensor Conv<rank>::operator()(const Tensor& x) const {
  return detail::convolve_as_layer(rank, x, weight, bias, options_);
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

taper::Tensor taper::detail::convolve_as_layer(int64_t rank, const Tensor& x, const Tensor& weight,
                                               const Tensor& bias, const nn::ConvOptions& options) {
  const auto convolve = std::array{conv1d, conv2d, conv3d}[rank - 1];
  ConvOptions settings = {options.stride, options.padding, options.dilation, options.groups,
                          options.same_padding};
  if (options.padding_mode == PadMode::Constant) return convolve(x, weight, bias, settings);

  const Dims padding = per_dimension(options.padding, rank, "padding", 0);
  const Dims dilation = per_dimension(options.dilation, rank, "dilation", 1);
  const Dims stride = per_dimension(options.stride, rank, "stride", 1);
  Shape widths;
  for (int64_t d = rank; d-- > 0;) {
    if (options.same_padding && (stride[d] != 1 || padding[d] != 0)) {
      fail<ValueError>("Conv{}d: same_padding excludes stride {} and padding {}.", rank,
                       to_string(stride), to_string(padding));
    }
    const SymInt total =
        options.same_padding ? (weight.size(2 + d) - 1) * dilation[d] : SymInt(padding[d]) * 2;
    widths.push_back(total / 2);
    widths.push_back(total - (total / 2));
  }
  settings.padding = 0;
  settings.same_padding = false;
  return convolve(pad(x, widths, options.padding_mode), weight, bias, settings);
}
