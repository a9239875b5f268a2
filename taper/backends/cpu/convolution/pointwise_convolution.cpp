#include "taper/backends/cpu/convolution/pointwise_convolution.h"

#include <algorithm>

#include "taper/backends/cpu/library.h"
#include "taper/core/tensor/allocator.h"

namespace taper::detail::cpu::convolution {
namespace {

bool keeps_every_pixel(const Sliding& sliding) {
  const auto all_are = [](const Dims& steps, int64_t value) {
    return std::ranges::all_of(steps, [&](int64_t step) { return step == value; });
  };
  return all_are(sliding.stride, 1) && all_are(sliding.before, 0) && all_are(sliding.after, 0);
}

RawTensor dense_matrices(void* data, const Shape& sizes) {
  return {static_cast<std::byte*>(data), contiguous_type(DType::Float32, sizes)};
}

RawTensor transposed_matrices(RawTensor matrices) {
  std::swap(matrices.type.sizes[1], matrices.type.sizes[2]);
  std::swap(matrices.type.strides[1], matrices.type.strides[2]);
  return matrices;
}

void multiply_matrices(const RawTensor& a, const RawTensor& b, const RawTensor& c) {
  matmul_library.run({a, b}, {c}, {});
}

}  // namespace

bool try_pointwise(ConvolutionPart result, const ConvolutionSpec& convolution,
                   const RawTensor& input, const RawTensor& weight, const RawTensor& output) {
  constexpr int64_t most_weights = 1 << 13;
  constexpr int64_t fewest_pixels = 256;
  const int64_t images = input.type.sizes[0].value();
  const int64_t channels = input.type.sizes[1].value();
  const int64_t filters = output.type.sizes[1].value();
  const int64_t pixels = numel(input.type.sizes).value() / (images * channels);
  if (weight.type.dtype != DType::Float32 || convolution.groups != 1 ||
      numel(weight.type.sizes).value() != filters * channels || filters * channels > most_weights ||
      pixels < fewest_pixels || numel(output.type.sizes).value() != images * filters * pixels ||
      !keeps_every_pixel(convolution.sliding) || !is_contiguous(input.type) ||
      !is_contiguous(weight.type) || !is_contiguous(output.type))
    return false;

  const RawTensor x = dense_matrices(input.data, {images, channels, pixels});
  const RawTensor y = dense_matrices(output.data, {images, filters, pixels});
  RawTensor w = dense_matrices(weight.data, {images, filters, channels});
  w.type.strides[0] = 0;
  if (result == ConvolutionPart::Output) {
    multiply_matrices(w, x, y);
  } else if (result == ConvolutionPart::Input) {
    multiply_matrices(transposed_matrices(w), y, x);
  } else {
    const Allocation each(images * filters * channels * sizeof(float));
    multiply_matrices(y, transposed_matrices(x), dense_matrices(each.data(), w.type.sizes));
    std::vector<float> ones(images, 1);
    multiply_matrices(dense_matrices(ones.data(), {1, images}),
                      dense_matrices(each.data(), {images, filters * channels}),
                      dense_matrices(weight.data, {1, filters * channels}));
  }
  return true;
}

}  // namespace taper::detail::cpu::convolution
