#include <algorithm>
#include <cmath>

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
