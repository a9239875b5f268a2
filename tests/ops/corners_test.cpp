// Corners that operators of several families share, and that the table's smooth inputs miss.

#include "taper/core/symbolic/algebra.h"
#include "taper/ops/ops.h"
#include "tests/ops/call_text.h"
#include "tests/support/expect.h"

namespace taper::test {
namespace {

TEST(Corners, ties_and_zeros_get_pytorchs_gradients) {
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

TEST(Corners, einsum_takes_the_cheapest_order) {
  // In the written order, the first product alone would take a terabyte.
  const Tensor v = ones({1 << 19}, DType::Int32);
  expect_values(einsum("i,j,j,i->", {to(v, DType::Float64), v, v, v}), {0x1p38});

  const Tensors x = {randn({9, 7}), randn({7, 8, 3}), randn({8, 2})};
  const Tensor written = einsum("ikb,kl->lib", {einsum("ij,jkb->ikb", {x[0], x[1]}), x[2]});
  const Tensor cheapest = einsum("ij,jkb,kl->lib", x);
  expect_close(cheapest, written, Tolerance{.relative = 1e-5, .absolute = 1e-5});
  EXPECT_TRUE(identical(cheapest.strides(), written.strides()));
}

TEST(Corners, gradients_that_pytorch_lacks_are_not_dropped) {
  expect_values(slope_of("linspace.Tensor_Scalar(#0, 2, 3)", {scalar_tensor(1.)}), {1.5});
  expect_values(slope_of("heaviside(#1, #0)", {tensor({5., 5.}), tensor({0., 1.})}), {1, 0});
  expect_values(slope_of("_unique2(#0)", {tensor({2., 1., 2.})}), {1, 1, 0});
}

TEST(Corners, an_out_form_computes_in_the_dtype_of_its_out) {
  const Tensors x = {empty({0}, DType::Float64), tensor({0x1p30, 1.})};
  expect_values(called("linspace.out(0, 0.1, 2, #0)", x), {0, 0.1}, Tolerance());
  expect_values(called("sum.IntList_out(#1, None, False, None, #0)", x), {0x1p30 + 1}, Tolerance());
}

TEST(Corners, bad_arguments_get_an_error_that_names_the_cause) {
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
      {"linalg_matrix_norm(#0, 3)", "no norm of order 3"},
      {"upsample_linear1d(#3, [4], False)", "unsupported"},
      {"upsample_nearest1d.vec(#2, None, [0.25])", "must be positive"},
  };
  for (const auto& [text, cause] : cases) {
    SCOPED_TRACE(text);
    expect_error<Error>([&] { called(text, x); }, cause);
  }
}

}  // namespace
}  // namespace taper::test
