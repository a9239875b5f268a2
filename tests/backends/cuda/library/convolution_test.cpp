// On a GPU these go through cuDNN where it is present, and otherwise through loops and products.

#include "taper/backends/cuda/convolution/transposed_copy.h"
#include "tests/backends/cuda/library/support.h"

namespace taper::test {
namespace {

using Convolve = std::function<Tensor(const Tensor&, const Tensor&)>;

void check_convolution(const Twins& x, const Twins& weight, const Convolve& convolve) {
  SCOPED_TRACE(testing::Message() << x.gpu.dtype() << x.gpu.sizes() << x.gpu.strides()
                                  << weight.gpu.sizes() << weight.gpu.strides());
  const auto leaf = [](const Tensor& y) { return detach(y).requires_grad_(); };
  const Twins input = x.viewed(leaf);
  const Twins filter = weight.viewed(leaf);
  const Twins output = {convolve(input.gpu, filter.gpu), convolve(input.exact, filter.exact)};
  expect_rounded(output.gpu, output.exact);

  const Twins tangent = Twins::whole(output.exact.sizes(), x.gpu.dtype());
  const Tensors actual =
      grad({output.gpu}, {input.gpu, filter.gpu}, {.grad_outputs = {tangent.gpu}});
  const Tensors exact =
      grad({output.exact}, {input.exact, filter.exact}, {.grad_outputs = {tangent.exact}});
  expect_rounded(actual[0], exact[0]);
  expect_rounded(actual[1], exact[1]);
}

Convolve conv2d_with(const ConvOptions& options) {
  return [=](const Tensor& x, const Tensor& weight) { return conv2d(x, weight, {}, options); };
}

Tensor channels_last(const Tensor& x) {
  return contiguous(x, x.dim() == 4 ? MemoryFormat::ChannelsLast : MemoryFormat::ChannelsLast3d);
}

TEST(CudaConvolution, each_dtype_and_format_agrees_with_the_cpu) {
  for (const DType dtype : all_floats) {
    const Twins x = Twins::whole({2, 8, 6, 5}, dtype);
    const Twins weight = Twins::whole({16, 8, 3, 2}, dtype);
    const Convolve convolve = conv2d_with({.padding = {1, 0}});
    check_convolution(x, weight, convolve);
    check_convolution(x.viewed(channels_last), weight, convolve);
    check_convolution(x, weight.viewed(channels_last), convolve);
  }
}

TEST(CudaConvolution, strides_dilations_and_groups_agree_with_the_cpu) {
  const DType dtype = DType::Float32;
  const Twins x = Twins::whole({2, 6, 9, 8}, dtype);
  check_convolution(
      x, Twins::whole({4, 3, 3, 2}, dtype),
      conv2d_with({.stride = {2, 3}, .padding = {1, 2}, .dilation = {1, 2}, .groups = 2}));
  check_convolution(x.viewed(channels_last), Twins::whole({6, 1, 3, 3}, dtype),
                    conv2d_with({.padding = 1, .groups = 6}));
  check_convolution(x, Twins::whole({5, 6, 2, 2}, dtype), conv2d_with({.same_padding = true}));
  check_convolution(
      x, Twins::whole({6, 2, 3, 3}, dtype), [](const Tensor& y, const Tensor& weight) {
        return conv_transpose2d(y, weight, {}, {.stride = 2, .padding = 1, .output_padding = 1});
      });
}

TEST(CudaConvolution, one_and_three_dimensions_agree_with_the_cpu) {
  for (const DType dtype : {DType::Float64, DType::BFloat16}) {
    check_convolution(Twins::whole({2, 3, 11}, dtype), Twins::whole({4, 3, 3}, dtype),
                      [](const Tensor& x, const Tensor& weight) {
                        return conv1d(x, weight, {}, {.stride = 2, .padding = 2, .dilation = 2});
                      });
    check_convolution(Twins::whole({1, 3, 4, 5, 3}, dtype).viewed(channels_last),
                      Twins::whole({2, 3, 2, 3, 1}, dtype),
                      [](const Tensor& x, const Tensor& weight) { return conv3d(x, weight); });
  }
}

TEST(CudaConvolution, an_input_may_be_empty_or_start_at_an_odd_address) {
  const Twins x = Twins::whole({3, 3, 5, 5}, DType::Float16);
  for (const int64_t images : {0, 2}) {
    check_convolution(x.viewed([&](const Tensor& y) { return narrow(y, 0, 1, images); }),
                      Twins::whole({8, 3, 3, 3}, DType::Float16), conv2d_with({}));
  }
}

TEST(CudaConvolution, float32_keeps_all_its_bits) {
  const Twins x = Twins::of(randn({2, 32, 8, 8}), DType::Float32).viewed(channels_last);
  expect_rounded(conv2d(x.gpu, on_gpu(view(eye(32), {32, 32, 1, 1}))), x.exact);
}

TEST(CudaConvolution, formats_are_changed_by_a_transposed_copy) {
  for (const DType dtype : all_floats) {
    const Twins x = Twins::of(randn({3, 5, 37}), dtype);
    const Tensor copy = Twins::whole({3, 37, 5}, dtype).gpu;
    detail::cuda::copy_transposed(raw(copy).data, raw(x.gpu).data, dtype, 3, 5, 37);
    expect_rounded(copy, transpose(x.exact, 1, 2));
  }
}

}  // namespace
}  // namespace taper::test
