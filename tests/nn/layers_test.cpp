#include "taper/nn/layers.h"

#include "taper/core/tensor/generator.h"
#include "taper/nn/self_attention.h"
#include "taper/ops/ops.h"
#include "tests/support/expect.h"

namespace taper::nn {
namespace {

using test::expect_error;
using test::expect_values;

void expect_uniform_within(const Tensor& values, double bound) {
  const auto largest = values.abs().amax().item<double>();
  EXPECT_LE(largest, bound * (1 + 1e-6));
  EXPECT_GT(largest, bound * 0.9);
  EXPECT_NEAR(values.mean().item<double>(), 0, bound / 5);
}

TEST(Linear, starts_uniform_by_its_fan_in) {
  manual_seed(0);
  const Linear layer(16, 200);
  EXPECT_EQ(layer.weight->sizes(), Shape({200, 16}));
  expect_uniform_within(layer.weight, 0.25);
  expect_uniform_within(layer.bias, 0.25);
}

TEST(Linear, applies_its_weight_and_bias) {
  const Linear layer(2, 1, {.dtype = DType::Float64});
  layer.load_state_dict({{"weight", tensor({1, 2}, {1, 2})}, {"bias", tensor({10})}});
  const Tensor y = layer(tensor({3, 4}, DType::Float64));
  expect_values(y, {21});
  y.backward();
  expect_values(layer.weight->grad(), {3, 4});
  EXPECT_EQ(Linear(2, 1, {.bias = false}).parameters().size(), 1);
}

TEST(Embedding, starts_normal_with_a_zero_padding_row_that_gets_no_gradient) {
  manual_seed(0);
  const Embedding table(100, 50, {.padding_idx = -1});
  EXPECT_NEAR(stddev(table.weight).item<double>(), 1, 0.05);
  const Tensor rows = table(tensor({99, 0}));
  expect_values(rows[0].abs().sum(), {0});
  rows.sum().backward();
  expect_values(table.weight->grad()[99].sum(), {0});
  expect_values(table.weight->grad()[0].sum(), {50});
  expect_error<IndexError>([] { Embedding(3, 2, {.padding_idx = 3}); }, "padding_idx 3");
}

TEST(LayerNorm, starts_as_plain_normalization) {
  expect_values(LayerNorm(2, {.eps = 3})(tensor({1.0, 3.0})), {-0.5, 0.5});
  expect_values(LayerNorm({2, 1}, {.eps = 0})(tensor({1.0, 3.0}, {2, 1})), {-1, 1});
  EXPECT_EQ(LayerNorm(2).parameters().size(), 2);
  EXPECT_EQ(LayerNorm(2, {.bias = false}).parameters().size(), 1);
  EXPECT_EQ(LayerNorm(2, {.elementwise_affine = false}).parameters().size(), 0);
}

TEST(RMSNorm, scales_to_unit_root_mean_square) {
  expect_values(RMSNorm(2)(tensor({1.0, 7.0})), {0.2, 1.4});
  expect_values(RMSNorm(2, {.eps = 75})(tensor({1.0, 7.0})), {0.1, 0.7});
  EXPECT_EQ(RMSNorm(2, {.elementwise_affine = false}).parameters().size(), 0);
}

TEST(Dropout, drops_only_while_training) {
  manual_seed(0);
  const Dropout layer(0.75);
  const Tensor dropped = layer(ones({4000}));
  expect_values(dropped.amax(), {4});
  EXPECT_NEAR(dropped.mean().item<double>(), 1, 0.1);
  layer.eval();
  expect_values(layer(ones({3})), {1, 1, 1});
  expect_error<ValueError>([] { Dropout(1.5); }, "1.5");
}

TEST(SelfAttention, starts_with_xavier_weights_and_zero_biases) {
  manual_seed(0);
  const SelfAttention attention(24, 2);
  expect_uniform_within(attention.in_proj_weight, 0.25);
  expect_values(attention.in_proj_bias->abs().sum() + attention.out_proj->bias->abs().sum(), {0});
}

TEST(SelfAttention, causal_equals_a_triangular_mask_and_ignores_the_future) {
  const SelfAttention causal(4, 2, {.is_causal = true, .dropout = 0.5});
  const SelfAttention masked(4, 2);
  causal.eval();
  masked.load_state_dict(causal.state_dict());
  const Tensor x = randn({2, 3, 4});
  test::expect_close(causal(x), masked(x, tril(ones({3, 3}, DType::Bool))));
  test::expect_close(causal(x)[1].slice(0, 0, 2), causal(x[1].slice(0, 0, 2)));
}

TEST(SelfAttention, refuses_sizes_that_do_not_fit) {
  expect_error<ValueError>([] { SelfAttention(10, 4); }, "10 does not divide among 4");
  expect_error<ShapeError>([] { SelfAttention(4, 2)(ones({4})); }, "[4]");
}

}  // namespace
}  // namespace taper::nn
