// The corners of the operators that are called by name, which the table's smooth inputs miss.

#include "taper/autograd/grad.h"
#include "taper/ops/ops.h"
#include "tests/ops/call_text.h"
#include "tests/support/expect.h"

namespace taper::test {
namespace {

Tensor called(std::string_view text, const Tensors& inputs = {}) {
  return run_call_text(text, inputs).front();
}

/// The gradient of the result's sum with respect to the first input.
Tensor slope_of(std::string_view text, const Tensors& inputs) {
  inputs.front().requires_grad_();
  return grad(sum(called(text, inputs)), inputs.front());
}

TEST(ByName, activations_have_pytorchs_gradients_at_their_corners) {
  expect_values(slope_of("elu(#0, 2)", {tensor({0., 1000.})}), {2, 1});
  expect_values(slope_of("hardtanh(#0)", {tensor({-1., 1.})}), {0, 0});
  expect_values(slope_of("hardswish(#0)", {tensor({-3., 3.})}), {0, 1});
  expect_values(slope_of("log_sigmoid(#0)", {tensor({-1000., 0., 1000.})}), {1, 0.5, 0});
  expect_values(slope_of("softshrink(#0)", {tensor({-0.5, 0.5, 1.})}), {0, 0, 1});
}

TEST(ByName, functions_survive_huge_and_infinite_values) {
  const Tensor a = tensor({3e30, inf, 0., -inf});
  const Tensor b = tensor({4e30, nan, 0., -inf});
  expect_values(called("hypot(#0, #1)", {a, b}), {5e30, inf, 0, inf});
  expect_values(called("logaddexp(#0, #1)", {a, b}), {4e30, nan, 0.693147, -inf});
  expect_values(called("logcumsumexp(#0, 0)", {tensor({-inf, -inf, 0., 1e4})}),
                {-inf, -inf, 0, 1e4});
  expect_values(called("ldexp.Tensor(#0, #1)", {tensor({0x1p-100}), tensor({200})}), {0x1p100});
  expect_values(called("digamma(#0)", {tensor({0., -1., inf, nan})}), {-inf, nan, inf, nan});
  expect_values(called("erfinv(#0)", {tensor({-1., 1., 2.})}), {-inf, inf, nan});
  expect_values(called("polygamma(2, #0)", {tensor({-1e15, -inf})}), {-inf, -inf});
}

TEST(ByName, binary_cross_entropy_is_finite_at_certainty) {
  const Tensors inputs = {tensor({0., 1., 0.}), tensor({0., 1., 1.})};
  expect_values(called("binary_cross_entropy(#0, #1, None, 0)", inputs), {0, 0, 100});
  expect_values(slope_of("binary_cross_entropy(#0, #1, None, 0)", inputs), {0, 0, -1e12});
}

TEST(ByName, ties_and_zeros_get_pytorchs_gradients) {
  const Tensor index = tensor({0, 0, 0});
  expect_values(slope_of("scatter_reduce.two(#1, 0, #2, #0, 'amax')",
                         {tensor({2., 2., 1.}), tensor({2.}), index}),
                {1. / 3, 1. / 3, 0});
  expect_values(slope_of("scatter_reduce.two(#1, 0, #2, #0, 'prod')",
                         {tensor({0., 2., 3.}), tensor({5.}), index}),
                {30, 0, 0});
  expect_values(slope_of("median(#0)", {tensor({1., 2., 2.})}), {0, 0.5, 0.5});
  expect_values(slope_of("linalg_det(#0)", {tensor({1., 2., 2., 4.}, {2, 2})}), {4, -2, -2, 1});
}

TEST(ByName, alpha_dropout_keeps_the_mean_and_the_variance) {
  manual_seed(0);
  const Tensor x = randn({100, 1000, 2});
  for (const char* text :
       {"alpha_dropout(#0, 0.3, True)", "feature_alpha_dropout(#0, 0.3, True)"}) {
    const Tensor y = called(text, {x});
    expect_values(stack({mean(y), var(y)}), {0, 1}, {{.absolute = 0.02}});
  }
  EXPECT_TRUE(called("alpha_dropout(#0, 0.3, False)", {x}).is_same(x));
}

TEST(ByName, gradients_that_pytorch_lacks_are_not_dropped) {
  expect_values(slope_of("linspace.Tensor_Scalar(#0, 2, 3)", {scalar_tensor(1.)}), {1.5});
  expect_values(slope_of("heaviside(#1, #0)", {tensor({5., 5.}), tensor({0., 1.})}), {1, 0});
  expect_values(slope_of("_unique2(#0)", {tensor({2., 1., 2.})}), {1, 1, 0});
}

TEST(ByName, an_out_form_computes_in_the_dtype_of_its_out) {
  const Tensors x = {empty({0}, DType::Float64), tensor({0x1p30, 1.})};
  expect_values(called("linspace.out(0, 0.1, 2, #0)", x), {0, 0.1}, Tolerance());
  expect_values(called("sum.IntList_out(#1, None, False, None, #0)", x), {0x1p30 + 1}, Tolerance());
}

TEST(ByName, sorting_is_stable_and_puts_nan_last) {
  const Tensor x = tensor({nan, 0., -inf, -0., inf});
  expect_values(argsort(x), {2, 1, 3, 4, 0});
  expect_values(topk(x, 4).indices, {0, 4, 1, 3});
  constexpr int64_t large = int64_t{1} << 60;
  expect_values(argsort(tensor({large + 1, large})), {1, 0});
}

TEST(ByName, bad_arguments_get_an_error_that_names_the_cause) {
  const Tensors x = {ones({2, 2}), tensor({2, -1}), ones({1, 1, 2}), ones({1, 1, 2}, DType::UInt8)};
  const std::vector<std::pair<std::string_view, std::string>> cases = {
      {"einsum('ij,jk', [#0])", "does not describe 1 tensors"},
      {"einsum('i', [#0])", "does not name the dimensions"},
      {"einsum('ij->ii', [#0])", "repeats a letter"},
      {"einsum('i.j', [#0])", "must be letters"},
      {"topk(#0, 3)", "cannot take 3 of 2 elements"},
      {"pad(#0, [2, 0], 'reflect')", "must be at most 1"},
      {"repeat_interleave.Tensor(#1)", "a count is negative"},
      {"one_hot(#1, 3)", "target -1 is out of range"},
      {"masked_scatter(#0, gt.Scalar(#0, 0), #2)", "out of range"},
      {"binary_cross_entropy(neg(#0), #0)", "outside [0, 1]"},
      {"linalg_inv(#0)", "singular"},
      {"linalg_cholesky(#0)", "not positive definite"},
      {"linalg_matrix_norm(#0, 2)", "unsupported"},
      {"upsample_linear1d(#3, [4], False)", "unsupported"},
      {"upsample_nearest1d.vec(#2, None, [0.25])", "must be positive"},
      {"unique_consecutive(#0, False, False, 0)", "unsupported"},
  };
  for (const auto& [text, cause] : cases) {
    SCOPED_TRACE(text);
    expect_error<Error>([&] { called(text, x); }, cause);
  }
}

}  // namespace
}  // namespace taper::test
