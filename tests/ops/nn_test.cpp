#include <cmath>

#include "taper/autograd/grad.h"
#include "taper/ops/ops.h"
#include "tests/ops/call_text.h"
#include "tests/support/expect.h"

namespace taper::test {
namespace {

TEST(Matmul, a_weight_gets_its_gradient_in_its_own_layout) {
  const Tensor weight = ones({4, 3}).requires_grad_();
  EXPECT_EQ(grad(sum(linear(ones({2, 5, 3}), weight)), weight).strides(), weight.strides());
  EXPECT_EQ(grad(sum(matmul(ones({2, 5, 4}), weight)), weight).strides(), weight.strides());
}

TEST(Matmul, a_beta_of_zero_ignores_the_addend) {
  expect_values(addmm(full({1}, NAN), ones({1, 2}), ones({2, 1}), 0), {2});
  const Tensor addend = ones({1}).requires_grad_();
  expect_values(grad(sum(addmm(addend, ones({1, 2}), ones({2, 1}), 0)), addend), {0});
}

TEST(Matmul, errors_speak_of_the_arguments_that_were_passed) {
  const Tensor x = ones({8, 3});
  expect_error<ShapeError>([&] { linear(x, ones({3, 5})); },
                           "linear: input [8, 3] has 3 features, but weight [3, 5] takes 5. "
                           "Weights are [out, in]; is yours transposed?");
  expect_error<ShapeError>([&] { linear(x, ones({5, 3}), ones({3})); }, "the bias [3]");
  expect_error<ShapeError>([&] { matmul(x, x); }, "matmul: cannot multiply [8, 3] by [8, 3]");
  expect_error<DTypeError>([&] { mm(x, ones({3, 1}, DType::Float64)); },
                           "mm: the left factor is float32");
}

TEST(Attention, a_query_that_sees_no_key_gives_zeros_and_no_nan_gradient) {
  const Tensor x = ones({2, 2}).requires_grad_();
  const Tensor mask = tensor({0, -INFINITY, -INFINITY, -INFINITY}, {2, 2});
  const Tensor y = scaled_dot_product_attention(x, x, x, {.attn_mask = mask});
  expect_values(y, {1, 1, 0, 0});
  expect_values(grad(sum(y), x), {1, 1, 0, 0});
}

TEST(Attention, bad_arguments_are_named) {
  const Tensor x = ones({3, 2, 4});
  const auto attend = [&](const Tensor& key, const AttentionOptions& options) {
    return [=] { scaled_dot_product_attention(x, key, key, options); };
  };
  expect_error<ShapeError>(attend(ones({3, 2, 5}), {}), "4 features, but key [3, 2, 5] has 5");
  expect_error<ShapeError>(attend(ones({2, 2, 4}), {.enable_gqa = true}), "3 query heads");
  expect_error<ShapeError>(attend(x, {.attn_mask = ones({4})}), "attn_mask [4]");
  expect_error<ValueError>(attend(x, {.attn_mask = ones({2}), .is_causal = true}), "not both");
}

TEST(Loss, ignored_targets_add_nothing_even_where_their_row_is_infinite) {
  const Tensor x = tensor({-INFINITY, 0, -1, -2}, {2, 2}).requires_grad_();
  const Tensor loss = nll_loss(x, tensor({-100, 1}));
  expect_values(loss, {2});
  expect_values(grad(loss, x), {0, 0, 0, -1});
}

TEST(Loss, a_mean_over_no_targets_is_nan_with_a_gradient_of_zero) {
  const Tensor x = ones({1, 2}).requires_grad_();
  const Tensor loss = cross_entropy(x, tensor({-100}));
  expect_values(loss, {NAN});
  expect_values(grad(loss, x), {0, 0});
}

TEST(Loss, bad_targets_are_named) {
  const Tensor logits = ones({2, 5});
  expect_error<IndexError>([&] { cross_entropy(logits, tensor({0, 5})); },
                           "target 5 is out of range for 5 classes");
  expect_error<DTypeError>([&] { cross_entropy(logits, ones({2})); }, "the target is float32");
  expect_error<ShapeError>([&] { cross_entropy(ones({2, 3, 5}), zeros({2, 3}, DType::Int64)); },
                           "takes a target of [2, 5], not [2, 3]");
}

TEST(Loss, a_column_against_a_vector_throws_unless_a_graph_asks_for_it) {
  const Tensor vector = tensor({0., 1.});
  const Tensor column = vector.unsqueeze(1);
  expect_error<ShapeError>([&] { mse_loss(column, vector); },
                           "mse_loss: the target [2] must have the sizes of the input [2, 1]");
  expect_error<ShapeError>([&] { mse_loss(vector, column); }, "the target [2, 1]");
  expect_values(mse_loss(column, scalar_tensor(1.)), {0.5});
  expect_values(run_call_text("mse_loss(#0, #1)", {column, vector}).front(), {0.5});
}

TEST(Loss, binary_cross_entropy_is_finite_at_certainty) {
  const Tensors inputs = {tensor({0., 1., 0.}), tensor({0., 1., 1.})};
  expect_values(called("binary_cross_entropy(#0, #1, None, 0)", inputs), {0, 0, 100});
  expect_values(slope_of("binary_cross_entropy(#0, #1, None, 0)", inputs), {0, 0, -1e12});
}

}  // namespace
}  // namespace taper::test
