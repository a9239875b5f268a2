#include <gtest/gtest.h>

#include <algorithm>
#include <span>

#include "taper/ops/ops.h"
#include "tests/compiler/schedule/plan_trial.h"

namespace taper::detail::schedule {
namespace {

// Each argument is updated by a factor that takes a kernel of its own, as in Adam.
void update_each(std::span<const Tensor> tensors, const Tensor& step) {
  for (const Tensor& x : tensors) mul_(x, exp(sin(step * x.numel())));
}

Tensors of_many_sizes(int64_t count) {
  Tensors tensors;
  for (int64_t size = 2; size < 2 + count; ++size) tensors.push_back(randn({size}));
  return tensors;
}

int64_t count_batches(const Plan& plan) {
  return std::ranges::count(launches_of(plan), false, &Launch::joins_previous);
}

TEST(Batches, an_optimizers_updates_start_together) {
  Tensors arguments = of_many_sizes(30);
  arguments.push_back(randn({}));
  const Plan plan = checked_batched_plan(
      [](const Tensors& in) {
        update_each(std::span(in).first(30), in.back());
        return Tensors();
      },
      arguments);
  EXPECT_GT(count_kernels(plan), 30);
  EXPECT_EQ(count_batches(plan), 2);
}

TEST(Batches, updates_stay_on_their_side_of_a_check) {
  Tensors arguments = of_many_sizes(3);
  arguments.push_back(randint(4, {5}));
  const Plan plan = checked_batched_plan(
      [](const Tensors& in) {
        add_(in[0], 1);
        const Tensor picked = index_select(in[2], 0, in[3]);
        add_(in[1], 1);
        return Tensors{picked};
      },
      arguments);
  const std::vector<const Launch*> launches = launches_of(plan);
  const auto check = std::ranges::find_if(launches, [](auto* one) { return !one->checks.empty(); });
  ASSERT_EQ(check - launches.begin(), 1) << to_string(plan);
  EXPECT_FALSE(check[0]->joins_previous);
  EXPECT_FALSE(check[1]->joins_previous);
}

}  // namespace
}  // namespace taper::detail::schedule
