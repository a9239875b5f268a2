#include "taper/taper.h"
#include "tests/support/expect.h"

namespace taper::nn {
namespace {

using test::expect_close;
using test::expect_error;
using test::expect_values;
using ::testing::ElementsAre;
using ::testing::Key;

TEST(Conv, starts_uniform_by_its_fan_in) {
  manual_seed(0);
  const Conv2d plain(8, 100, {2, 8}, {.groups = 2});
  const ConvTranspose1d transposed(100, 8, 16, {.groups = 2});
  EXPECT_EQ(plain.weight->sizes(), Shape({100, 4, 2, 8}));
  EXPECT_EQ(transposed.weight->sizes(), Shape({100, 4, 16}));
  EXPECT_EQ(transposed.bias->sizes(), Shape{8});
  for (const Attribute& values : {plain.weight, plain.bias, transposed.weight}) {
    EXPECT_NEAR(values->abs().amax().item<double>(), 0.12, 0.005);
  }
  EXPECT_THAT(Conv3d(1, 1, 1, {.bias = false}).state_dict(), ElementsAre(Key("weight")));
}

TEST(SpatialLayers, pass_their_options_to_their_functions) {
  const Tensor x = randn({2, 4, 7});
  const Conv1d conv(4, 2, 2, {.stride = 2, .padding = 1, .dilation = 3, .groups = 2});
  expect_close(conv(x), conv1d(x, conv.weight, conv.bias, {2, 1, 3, 2}));
  EXPECT_EQ(Conv1d(4, 4, 4, {.same_padding = true})(x).sizes(), x.sizes());
  const ConvTranspose1d up(
      4, 2, 2, {.stride = 4, .padding = 1, .output_padding = 3, .dilation = 5, .groups = 2});
  expect_close(up(x), conv_transpose1d(x, up.weight, up.bias, {4, 1, 3, 5, 2}));
  expect_close(MaxPool1d(3, {.ceil_mode = true})(x), max_pool1d(x, 3, {.ceil_mode = true}));
  expect_close(AvgPool2d(2, {.stride = 1})(x), avg_pool2d(x, 2, {.stride = 1}));
  expect_close(AdaptiveAvgPool2d(1)(x), mean(x, {1, 2}, KeepDim::Yes));
  expect_close(AdaptiveMaxPool2d({4, 1})(x), amax(x, 2, KeepDim::Yes));
  expect_close(GroupNorm(2, 4, {.eps = 0.5})(x), group_norm(x, 2, {}, {}, 0.5));
}

TEST(SpatialLayers, refuse_sizes_that_do_not_fit) {
  expect_error<ValueError>([] { Conv2d(4, 3, 1, {.groups = 2}); }, "split into 2 equal groups");
  expect_error<ValueError>([] { Conv2d(4, 4, {1, 2, 3}); }, "kernel_size [1, 2, 3]");
  expect_error<ValueError>([] { GroupNorm(3, 4); }, "4 channels do not split into 3");
  expect_error<ShapeError>([] { BatchNorm2d(4)(ones({2, 4, 3})); }, "must have 4 dimensions");
}

TEST(BatchNorm, has_the_state_of_pytorch) {
  EXPECT_THAT(BatchNorm2d(3).state_dict(),
              ElementsAre(Key("bias"), Key("num_batches_tracked"), Key("running_mean"),
                          Key("running_var"), Key("weight")));
  EXPECT_EQ(BatchNorm2d(3).parameters().size(), 2);
  EXPECT_TRUE(BatchNorm2d(3, {.affine = false, .track_running_stats = false}).state_dict().empty());
}

TEST(BatchNorm, compiled_code_tracks_statistics_only_while_training) {
  const BatchNorm1d norm(1, {.eps = 1e-12, .momentum = 0.5});
  const auto f = compile([&](const Tensor& x) { return norm(x); });
  const Tensor x = tensor({2.0, 6.0}, {2, 1});
  expect_values(f(x), {-1, 1});
  expect_values(cat({norm.running_mean, norm.running_var}), {2, 4.5});
  f(x).sum().backward();
  expect_values(norm.bias->grad(), {2});
  norm.eval();
  expect_values(f(x), {-0.4, 1.2});
  expect_values(cat({norm.running_mean, norm.running_var}), {3, 6.25});
  EXPECT_FALSE(norm.running_mean->requires_grad());
  norm.train();
  expect_values(f(x), {-1, 1});
  expect_values(norm.num_batches_tracked, {3});
  EXPECT_EQ(f.compile_count(), 2);
}

TEST(BatchNorm, without_momentum_one_program_averages_all_batches) {
  const BatchNorm1d norm(1, {.momentum = std::nullopt});
  const auto f = compile([&](const Tensor& x) { return norm(x); });
  for (const double last : {2.0, 4.0, 12.0}) f(tensor({0.0, last}, {2, 1}));
  expect_values(cat({norm.running_mean, norm.running_var}), {3, 82.0 / 3});
  EXPECT_EQ(f.compile_count(), 1);
}

TEST(BatchNorm, without_running_statistics_evaluation_uses_the_batch) {
  const BatchNorm1d norm(1, {.track_running_stats = false});
  norm.eval();
  expect_values(norm(tensor({2.0, 6.0}, {2, 1})), {-1, 1});
}

}  // namespace
}  // namespace taper::nn
