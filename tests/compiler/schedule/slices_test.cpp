#include <algorithm>

#include "taper/taper.h"
#include "tests/compiler/schedule/plan_trial.h"
#include "tests/support/expect.h"

namespace taper::detail::schedule {
namespace {

int64_t points_of(const Plan& plan) {
  int64_t points = 0;
  for (const Launch* launch : launches_of(plan)) points += launch->points.value();
  return points;
}

Tensors gradient_of_slices(const Tensor& x,
                           const std::vector<std::pair<int64_t, int64_t>>& ranges) {
  Tensor total = zeros({});
  for (const auto& [start, end] : ranges) total = total + sum(sin(slice(x, 1, start, end)));
  return {grad(total, x)};
}

TEST(Slices, their_gradients_are_written_once_into_one_buffer) {
  const Plan plan = checked_plan(
      [](const Tensors& in) {
        return gradient_of_slices(in[0], {{0, 10}, {30, 50}, {10, 20}, {30, 50}});
      },
      {randn({8, 60}).requires_grad_()});
  EXPECT_EQ(points_of(plan), 8 * 60) << to_string(plan);
}

TEST(Slices, gradients_of_overlapping_ones_add_up) {
  checked_plan(
      [](const Tensors& in) {
        return gradient_of_slices(in[0], {{0, 10}, {5, 20}, {20, 30}, {0, 9}});
      },
      {randn({8, 60}).requires_grad_()});
}

TEST(Slices, a_sum_of_their_gradients_has_the_zeros_of_eager_mode) {
  const auto gradient = [](const Tensor& x) {
    return grad((slice(x, 0, 0, 2) * -0.0).sum() + (slice(x, 0, 2) * -0.0).sum(), x);
  };
  const Tensor x = ones({4}).requires_grad_();
  test::expect_close(1 / compile(gradient)(x), 1 / gradient(x), test::Tolerance());
}

TEST(Slices, one_of_a_cat_reads_only_the_parts_that_it_covers) {
  const Plan plan = checked_plan(
      [](const Tensors& in) {
        return Tensors{slice(cat({exp(in[0]), sin(in[1]), in[0]}, 1), 1, 12, 25)};
      },
      {randn({4, 10}), randn({4, 10})});
  EXPECT_EQ(points_of(plan), 4 * 13) << to_string(plan);
}

TEST(Slices, an_expanded_index_is_checked_once_for_each_row) {
  const Plan plan = checked_plan(
      [](const Tensors& in) {
        return Tensors{gather(in[0], 0, expand(unsqueeze(in[1], 1), {6, 50}))};
      },
      {randn({4, 50}), randint(4, {6})});
  const std::vector<const Launch*> launches = launches_of(plan);
  const auto check = std::ranges::find_if(launches, [](auto* one) { return !one->checks.empty(); });
  ASSERT_NE(check, launches.end());
  EXPECT_EQ((*check)->points.value(), 6) << to_string(plan);
}

}  // namespace
}  // namespace taper::detail::schedule
