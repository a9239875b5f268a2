#include <cmath>

#include "taper/autograd/grad.h"
#include "taper/core/tensor/allocator.h"
#include "taper/ops/ops.h"
#include "tests/support/expect.h"

namespace taper::test {
namespace {

using enum DType;

TEST(Reduction, no_elements_give_the_identity) {
  const Tensor x = ones({2, 0});
  expect_values(sum(x, 1), {0, 0});
  expect_values(prod(x), {1});
  expect_values(any(x), {0});
  expect_values(all(x), {1});
  expect_values(mean(x), {nan});
  expect_values(var(x), {nan});
  expect_values(vector_norm(x), {0});
  expect_values(logsumexp(x, 1), {-inf, -inf});
  expect_close(matmul(x, t(x)), zeros({2, 2}));
}

TEST(Reduction, empty_tensors_keep_their_other_sizes) {
  const Tensor x = ones({2, 0}).requires_grad_();
  EXPECT_EQ(amax(x, 0).sizes(), Shape{0});
  for (const Tensor& y : {softmax(x, 1), log_softmax(x, 0), cumprod(x, 1), layer_norm(x, {0})}) {
    EXPECT_EQ(y.sizes(), x.sizes());
    EXPECT_EQ(grad(sum(y), x).sizes(), x.sizes());
  }
  expect_error<IndexError>([&] { argmax(x, 1); }, "argmax: dimension 1 of [2, 0] is empty");
}

TEST(Reduction, integers_and_bools_add_up_as_int64) {
  expect_close(sum(full({300}, true)), scalar_tensor(300));
  expect_close(cumsum(tensor({100, 100}, Int8), 0), tensor({100, 200}));
  expect_close(sum(tensor({1.5, 1.5}), {}, KeepDim::No, Int32), scalar_tensor(2, Int32));
}

TEST(Reduction, sixteen_bit_floats_round_once) {
  const Tensor x = ones({4096}, BFloat16);
  expect_values(sum(x), {4096}, Tolerance());
  expect_values(cumsum(x, 0)[-1], {4096}, Tolerance());
  expect_values(mean(full({4096}, 1000, Float16)), {1000}, Tolerance());
  expect_values(rms_norm(full({2}, 1000, Float16), {2}), {1, 1});
}

TEST(Reduction, long_scans_and_their_gradients_do_not_drift) {
  constexpr int64_t count = 1'000'000;
  const Tolerance rounding = {.relative = 2e-7};
  const Tensor x = full({count}, 0.1).requires_grad_();
  const Tensor sums = cumsum(x, 0);
  expect_values(sums[-1], {count * double{0.1F}}, rounding);
  expect_values(grad(sum(sums * 0.1), x)[0], {count * double{0.1F}}, rounding);
  const Tensor narrow = full({count}, 0.1, BFloat16);
  expect_close(cumsum(narrow, 0)[-1], sum(narrow), Tolerance());

  constexpr double factor = 1 + 0x1p-20;
  const Tensor factors = full({count}, factor).requires_grad_();
  const Tensor products = cumprod(factors, 0);
  const double last = std::pow(factor, count);
  expect_values(products[-1], {last}, rounding);
  expect_values(grad(sum(products), factors)[0], {(last - 1) / (factor - 1)}, rounding);
}

TEST(Reduction, finding_an_extreme_of_bytes_takes_less_memory_than_they_do) {
  constexpr int64_t count = 1 << 20;
  const Tensor x = zeros({count}, UInt8);
  x.narrow(0, count - 5, 2).fill_(7);
  empty_cache();  // Temporaries will end up there.
  expect_values(argmax(x), {count - 5});
  expect_values(argmin(x), {0});
  expect_values(max(x.view({2, -1}), 1).indices, {0, (count / 2.0) - 5});
  expect_values(mean(x, {}, KeepDim::No, Float64), {14.0 / count});
  EXPECT_LT(memory_stats().cached_bytes, count);
}

TEST(Reduction, counting_nonzeros_as_a_norm_has_a_gradient_of_zero) {
  const Tensor x = tensor({0., 2., nan, -inf}).requires_grad_();
  expect_values(vector_norm(x, 0), {3});
  expect_values(grad(vector_norm(x, 0), x), {0, 0, 0, 0});
}

TEST(Reduction, variance_does_not_cancel_against_a_large_mean) {
  expect_values(var(tensor({1.0, 2.0, 3.0}) + 1e6), {1});
}

TEST(Reduction, the_first_extreme_gives_the_index_and_nan_is_one) {
  const Tensor x = tensor({1, 3, 3, 1, 0, nan, 5, nan}, {2, 4});
  expect_values(argmax(x, 1), {1, 1});
  expect_values(argmin(x, 1), {0, 1});
  expect_values(amin(x, 1), {1, nan});
}

TEST(Reduction, equal_extremes_share_the_gradient_unless_an_index_is_given) {
  const Tensor x = tensor({3.0, 1.0, 3.0}).requires_grad_();
  expect_values(grad(amax(x), x), {0.5, 0, 0.5});
  expect_values(grad(max(x, 0).values, x), {1, 0, 0});
}

TEST(Reduction, norms_and_deviations_of_zero_have_a_gradient_of_zero) {
  const Tensor x = zeros({2}).requires_grad_();
  expect_values(grad(vector_norm(x) + vector_norm(x, 0.5) + stddev(x), x), {0, 0});
}

TEST(Reduction, exponentials_do_not_overflow) {
  const Tensor x = tensor({1000, 1000, -inf});
  expect_values(softmax(x, 0), {0.5, 0.5, 0});
  expect_values(log_softmax(x, 0), {-std::log(2), -std::log(2), -inf});
  expect_values(logsumexp(x), {1000 + std::log(2)});
  expect_values(logsumexp(tensor({inf, 0, -inf, -inf}, {2, 2}), 1), {inf, -inf});
}

TEST(Reduction, bad_arguments_are_named) {
  const Tensor x = ones({2, 3});
  expect_error<IndexError>([&] { sum(x, 2); }, "sum: ");
  expect_error<DTypeError>([&] { mean(arange(3)); }, "mean: the input is int64");
  expect_error<ShapeError>([&] { layer_norm(x, {2}); }, "normalized_shape [2]");
  expect_error<ShapeError>([&] { rms_norm(x, {3}, ones({2})); }, "rms_norm: the weight [2]");
}

TEST(Sorting, sorting_is_stable_and_puts_nan_last) {
  const Tensor x = tensor({nan, 0., -inf, -0., inf});
  expect_values(argsort(x), {2, 1, 3, 4, 0});
  expect_values(topk(x, 4).indices, {0, 4, 1, 3});
  constexpr int64_t large = int64_t{1} << 60;
  expect_values(argsort(tensor({large + 1, large})), {1, 0});
}

}  // namespace
}  // namespace taper::test
