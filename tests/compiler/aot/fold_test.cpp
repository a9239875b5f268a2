#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "taper/taper.h"
#include "tests/support/expect.h"

namespace taper {
namespace {

bool runs_kernel_with(const std::function<void()>& work, std::string_view name) {
  return std::ranges::any_of(profile(work).events, [&](const Profile::Event& event) {
    return event.name.find(name) != std::string::npos;
  });
}

TEST(Folding, work_on_frozen_weights_is_done_again_only_when_they_change) {
  Tensor weight = randn({8, 8});
  const auto layer = [&](const Tensor& x) { return matmul(x, cos(matmul(weight, weight))); };
  const auto frozen = compile(layer, {.freeze = true});
  const Tensor x = randn({4, 8});
  test::expect_close(frozen(x), layer(x));
  EXPECT_FALSE(runs_kernel_with([&] { frozen(x); }, "cos"));
  weight.mul_(0.5);
  test::expect_close(frozen(x), layer(x));
  weight = randn({8, 8});
  test::expect_close(frozen(x), layer(x));
}

TEST(Folding, follows_a_variable_to_another_part_of_its_storage) {
  const Tensor both = randn({2, 8});
  Tensor weight = both[0];
  const auto frozen = compile([&](const Tensor& x) { return x * cos(weight); }, {.freeze = true});
  const Tensor x = randn({8});
  frozen(x);
  weight = both[1];
  test::expect_close(frozen(x), x * cos(both[1]));
}

TEST(Folding, a_caller_may_change_a_result_that_was_folded) {
  const Tensor weight = randn({8});
  const auto frozen = compile([&] { return cos(weight); }, {.freeze = true});
  frozen().zero_();
  test::expect_close(frozen(), cos(weight));
}

TEST(Folding, leaves_random_draws_and_widened_weights_alone) {
  const Tensor narrow = to(randint(100, {256, 256}), DType::Int8);
  const Tensor weight = ones({256});
  const auto frozen =
      compile([&] { return to(narrow, DType::Float32) * dropout(weight, 0.5); }, {.freeze = true});
  const int64_t before = memory_stats().in_use_bytes;
  EXPECT_TRUE(any(frozen() != frozen()).item<bool>());
  EXPECT_LT(memory_stats().in_use_bytes - before, 256 * 256);
}

/// A tensor product whose coefficients are mostly zeros, with weights for each channel.
struct Coupling {
  Tensor coefficients = where(rand({5, 5, 7}) < 0.1, randn({5, 5, 7}), 0);
  Tensor weights = randn({8, 1, 1, 1});

  Tensor operator()(const Tensor& x, const Tensor& y) const {
    const Tensor outer = unsqueeze(x, 3) * unsqueeze(y, 2);
    const Tensor summed = sum(unsqueeze(outer, 4) * (weights * coefficients), {2, 3});
    const Tensor multiplied = einsum(
        "nuk,uijk->nuij",
        {cat({summed, summed}, 2), cat({weights * coefficients, weights * coefficients}, 3)});
    return matmul(multiplied, unsqueeze(y, 3));
  }
};

TEST(Folding, skipping_zeros_changes_no_result) {
  const Coupling coupling;
  const auto frozen =
      compile([&](const Tensor& x, const Tensor& y) { return coupling(x, y); }, {.freeze = true});
  const Tensor x = randn({70, 8, 5});
  const Tensor y = randn({70, 8, 5});
  const auto expect_as_unfrozen = [&] {
    test::expect_close(frozen(x, y), coupling(x, y),
                       test::Tolerance{.relative = 1e-3, .absolute = 1e-3});
  };
  setenv("TAPER_LOG", "kernels", 1);  // NOLINT(concurrency-mt-unsafe)
  testing::internal::CaptureStderr();
  frozen(x, y);
  EXPECT_THAT(testing::internal::GetCapturedStderr(), testing::HasSubstr("may skip zeros"));
  unsetenv("TAPER_LOG");  // NOLINT(concurrency-mt-unsafe)
  expect_as_unfrozen();

  // Neither factor is infinite, but their product is.
  x[20][3][1].fill_(1e30);
  y[20][3][2].fill_(1e30);
  x[69][0][0].fill_(NAN);
  expect_as_unfrozen();
  coupling.coefficients[4][4][6].fill_(3);
  expect_as_unfrozen();
  coupling.coefficients.fill_(0.1);
  expect_as_unfrozen();
  coupling.coefficients.zero_();
  expect_as_unfrozen();
  coupling.coefficients[0][0][0].fill_(NAN);
  expect_as_unfrozen();
}

TEST(Folding, an_infinity_times_a_frozen_zero_is_nan) {
  const Tensor weight = eye(3);
  const auto frozen =
      compile([&](const Tensor& x) { return bmm(matmul(x, weight * 2), x); }, {.freeze = true});
  const Tensor x = ones({100, 3, 3});
  x[5][0][0].fill_(INFINITY);
  test::expect_close(isnan(frozen(x)), isnan(bmm(matmul(x, weight * 2), x)), test::Tolerance());
}

}  // namespace
}  // namespace taper
