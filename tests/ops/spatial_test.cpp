#include <thread>

#include "taper/autograd/grad.h"
#include "taper/autograd/gradcheck.h"
#include "taper/compiler/aot/compile.h"
#include "taper/compiler/trace/make_graph.h"
#include "taper/ops/ops.h"
#include "tests/support/expect.h"

namespace taper::test {
namespace {

TEST(Convolution, floats_of_up_to_32_bits_reach_the_back_end_whole) {
  for (const DType dtype : {DType::Float32, DType::BFloat16}) {
    const auto slopes = [](const Tensors& x) {
      const Tensors leaves = {x[0].detach().requires_grad_(), x[1].detach().requires_grad_()};
      return grad({sum(square(conv1d(leaves[0], leaves[1])))}, leaves);
    };
    const std::string graph = to_string(
        detail::make_graph(slopes, {ones({1, 1, 3}, dtype), ones({1, 1, 2}, dtype)}).graph);
    for (const std::string part : {"input", "weight", "output"}) {
      EXPECT_THAT(graph, ::testing::HasSubstr("prims::convolution_" + part));
    }
  }
}

TEST(Convolution, derivatives_of_the_third_order_pass_through_compiled_code) {
  const auto network = compile([](const Tensor& x, const Tensor& weight) {
    return sum(tanh(conv1d(x, weight, {}, {.stride = 2, .padding = 1})));
  });
  const auto slopes = [&](const Tensors& x) {
    return grad({network(x[0], x[1])}, x, {.create_graph = true});
  };
  gradgradcheck(slopes, {randn({1, 1, 3}, DType::Float64).requires_grad_(),
                         randn({1, 1, 2}, DType::Float64).requires_grad_()});
}

TEST(Convolution, an_empty_batch_gives_the_weight_a_gradient_of_zeros) {
  for (const DType dtype : {DType::Float32, DType::Float64}) {
    const Tensor weight = ones({2, 1, 2}, dtype).requires_grad_();
    const Tensor y = conv1d(ones({0, 1, 4}, dtype), weight);
    EXPECT_EQ(y.sizes(), Shape({0, 2, 3}));
    expect_values(grad(sum(y), weight), {0, 0, 0, 0});
  }
}

TEST(Convolution, a_stride_too_large_for_the_library_still_works) {
  expect_values(conv1d(ones({1, 3}), ones({1, 1, 2}), {}, {.stride = int64_t{1} << 33}), {2});
}

TEST(Convolution, threads_share_one_primitive) {
  const Tensor weight = randn({8, 8, 3, 3}) / 8;
  std::vector<std::jthread> threads(3);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      const Tensor x = randn({2, 8, 9, 9});
      const Tensor wide = conv2d(to(x, DType::Float64), to(weight, DType::Float64));
      for (int call = 0; call < 10; ++call) expect_close(conv2d(x, weight), to(wide, x.dtype()));
    });
  }
}

TEST(Convolution, bad_tensors_are_named) {
  const Tensor x = ones({1, 4, 5, 5});
  const Tensor weight = ones({2, 4, 3, 3});
  expect_error<ShapeError>([&] { conv2d(x, weight, {}, {.groups = 2}); },
                           "conv2d: input [1, 4, 5, 5] has 4 channels, but weight [2, 4, 3, 3] "
                           "with groups=2 takes 8");
  expect_error<ShapeError>([&] { conv_transpose2d(x, weight); }, "[in, out / groups, ...]");
  expect_error<ShapeError>([&] { conv2d(x, weight, {}, {.groups = 4}); }, "multiple of the 4");
  expect_error<ShapeError>([&] { conv1d(x, weight); }, "must have 3 dimensions");
  expect_error<ShapeError>([&] { conv2d(x, weight[0]); }, "the weight [4, 3, 3]");
  expect_error<ShapeError>([&] { conv2d(x, weight, ones({4})); }, "the 2 output channels");
  expect_error<ShapeError>([&] { conv2d(ones({4, 0, 5}), weight); }, "empty spatial dimension");
  expect_error<ShapeError>([&] { conv2d(x, ones({2, 4, 0, 3})); }, "empty kernel");
  expect_error<ShapeError>([&] { conv2d(x, weight, {}, {.dilation = 3}); }, "does not fit");
  expect_error<DTypeError>([&] { conv2d(x, to(weight, DType::Float64)); }, "weight is float64");
}

TEST(Convolution, bad_options_are_named) {
  const auto plain = [](const ConvOptions& options) {
    return [=] { conv1d(ones({1, 4}), ones({1, 1, 2}), {}, options); };
  };
  expect_error<ValueError>(plain({.stride = 0}), "stride [0] must be at least 1");
  expect_error<ValueError>(plain({.stride = {}}), "stride [] must be one number");
  expect_error<ValueError>(plain({.padding = -1}), "padding [-1] must be at least 0");
  expect_error<ValueError>(plain({.dilation = {1, 1}}), "one for each of 1 dimensions");
  expect_error<ValueError>(plain({.groups = 0}), "groups is 0");
  expect_error<ValueError>(plain({.stride = 2, .same_padding = true}), "a stride of 1");
  expect_error<ValueError>(plain({.padding = 1, .same_padding = true}), "excludes padding [1]");
  expect_error<Error>(plain({.padding = INT64_MAX}), "conv1d: ");

  const auto transposed = [](const ConvTransposeOptions& options) {
    return [=] { conv_transpose1d(ones({1, 4}), ones({1, 1, 2}), {}, options); };
  };
  expect_error<ValueError>(transposed({.stride = 2, .output_padding = 2}), "output_padding [2]");
  expect_error<ShapeError>(transposed({.padding = 3}), "leaves nothing");
}

TEST(Pooling, the_first_of_equal_elements_takes_the_gradient_or_the_last_nan) {
  const Tensor x = tensor({1, 1, 0, nan, 5, nan, -inf, -inf, -inf}, Shape{1, 9}).requires_grad_();
  for (const Tensor& y : {max_pool1d(x, 3), adaptive_max_pool1d(x, {3})}) {
    expect_values(y, {1, nan, -inf});
    expect_values(grad(sum(y), x), {1, 0, 0, 0, 0, 1, 1, 0, 0});
  }
}

TEST(Pooling, padding_is_never_the_largest) {
  const Tensor x = tensor({-7.0, -8.0}, Shape{1, 2}).requires_grad_();
  expect_values(max_pool1d(to(x, DType::Int8), 2, {.padding = 1}), {-7, -8});
  const Tensor missed = max_pool1d(x, 2, {.padding = 1, .dilation = 3});
  expect_values(missed, {-inf});
  expect_values(grad(sum(missed), x), {0, 0});
}

TEST(Pooling, the_mean_of_integers_is_truncated) {
  expect_close(avg_pool1d(tensor({-1, -2, 1, 2}, Shape{1, 4}), 2), tensor({-1, 1}, Shape{1, 2}));
}

TEST(Pooling, empty_batches_and_output_sizes_give_empty_results) {
  EXPECT_EQ(max_pool2d(ones({0, 3, 4, 4}), 2).sizes(), Shape({0, 3, 2, 2}));
  EXPECT_EQ(adaptive_avg_pool2d(ones({3, 4, 4}), {3, 0}).sizes(), Shape({3, 3, 0}));
  EXPECT_EQ(adaptive_max_pool2d(ones({3, 4, 4}), {3, 0}).sizes(), Shape({3, 3, 0}));
}

TEST(Pooling, bad_arguments_are_named) {
  const Tensor x = ones({1, 4, 4});
  expect_error<ShapeError>([&] { max_pool2d(x, 5); }, "max_pool2d: the kernel [5, 5]");
  expect_error<ShapeError>([&] { max_pool3d(x, 1); }, "must have 5 dimensions");
  expect_error<ValueError>([&] { max_pool2d(x, 0); }, "kernel_size [0] must be at least 1");
  expect_error<ValueError>([&] { avg_pool2d(x, 3, {.padding = 2}); }, "at most half");
  expect_error<ValueError>([&] { avg_pool2d(x, 2, {.divisor_override = 0}); }, "not be zero");
  expect_error<ValueError>([&] { avg_pool1d(x, 2, {.divisor_override = 2}); }, "two or three");
  expect_error<ValueError>([&] { adaptive_avg_pool2d(x, {1, 2, 3}); }, "output_size [1, 2, 3]");
  expect_error<ShapeError>([&] { adaptive_max_pool2d(x, {-1}); }, "-1");
  expect_error<DTypeError>([&] { max_pool2d(x > 0, 2); }, "cannot pool bools");
}

TEST(ChannelNorm, parameters_and_statistics_may_stay_float32_for_16_bit_inputs) {
  const Tensor x = tensor({300.0, 900.0}, Shape{2, 1}, DType::Float16);
  const Tensor mean = zeros({1});
  const Tensor variance = zeros({1});
  const Tensor y = batch_norm(x, mean, variance, ones({1}), {}, {.training = true, .momentum = 1});
  expect_close(y, tensor({-1.0, 1.0}, Shape{2, 1}, DType::Float16));
  expect_values(mean, {600});
  expect_values(variance, {180'000});
}

TEST(ChannelNorm, an_empty_batch_leaves_the_statistics_alone) {
  const Tensor mean = zeros({1});
  const Tensor variance = ones({1});
  batch_norm(ones({0, 1}), mean, variance, {}, {}, {.training = true});
  expect_values(cat({mean, variance}), {0, 1});
}

TEST(ChannelNorm, bad_arguments_are_named) {
  const Tensor x = ones({2, 4});
  const Tensor four = ones({4});
  expect_error<ValueError>([&] { batch_norm(x, {}, {}); }, "unless it is training");
  expect_error<ValueError>([&] { batch_norm(x, four, {}); }, "or neither");
  expect_error<ValueError>([&] { batch_norm(x, four, four, {}, {}, {.eps = -1}); }, "eps is -1");
  expect_error<ValueError>([&] { batch_norm(ones({1, 4}), {}, {}, {}, {}, {.training = true}); },
                           "more than one value for each channel");
  expect_error<ShapeError>([&] { batch_norm(x, four, ones({2})); }, "running_var [2]");
  expect_error<ShapeError>([&] { group_norm(x, 3); }, "do not split into 3 equal groups");
  expect_error<ShapeError>([&] { group_norm(four, 1); }, "must be [batch, channels, ...]");
  expect_error<DTypeError>([&] { group_norm(x, 1, to(four, DType::Float64)); }, "is float64");
}

}  // namespace
}  // namespace taper::test
