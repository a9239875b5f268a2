#include "taper/taper.h"
#include "tests/support/expect.h"

namespace taper::optim {
namespace {

using test::expect_error;
using test::expect_values;

void expect_factors(const LrSchedule& schedule, const std::vector<double>& factors) {
  int64_t step = 0;
  for (const double factor : factors) {
    EXPECT_NEAR(schedule(step), factor, 1e-12) << "at step " << step;
    ++step;
  }
}

TEST(LrSchedule, step_decay_falls_in_stairs) {
  expect_factors(step_decay(2, 0.5), {1, 1, 0.5, 0.5, 0.25});
  expect_error<ValueError>([] { step_decay(0); }, "at least 1");
}

TEST(LrSchedule, cosine_decay_ends_at_its_final_factor) {
  expect_factors(cosine_decay(3, 0.2), {1, 0.8, 0.4, 0.2, 0.2});
}

TEST(LrSchedule, warm_up_hands_over_to_the_next_schedule) {
  expect_factors(linear_warmup(4), {0.25, 0.5, 0.75, 1, 1});
  expect_factors(linear_warmup(2, cosine_decay(2)), {0.5, 1, 1, 0.5, 0});
  expect_factors(linear_warmup(0), {1});
}

TEST(LrScheduler, never_recompiles_the_step) {
  const Tensor w = zeros({1}).requires_grad_();
  const SGD optimizer({w}, {.lr = 2});
  LrScheduler scheduler(optimizer, [](int64_t step) { return static_cast<double>(step + 1); });
  const auto step = compile([&] {
    optimizer.zero_grad();
    w.sum().backward();
    optimizer.step();
  });
  for (const double expected : {-2, -6, -12, -20}) {
    step();
    scheduler.step();
    expect_values(w, {expected});
  }
  EXPECT_EQ(step.compile_count(), 1);
  expect_error<TraceError>(compile([&] { scheduler.step(); }), "learning rate");
  EXPECT_EQ(scheduler.current_step(), 4);
}

TEST(LrScheduler, resumes_from_each_groups_initial_rate) {
  const SGD optimizer({SGD::Group{{ones({1})}, {.lr = 8}}, SGD::Group{{ones({1})}, {.lr = 4}}});
  optimizer.set_lr(100);
  const LrScheduler scheduler(optimizer, step_decay(1, 0.5), 2);
  expect_values(optimizer.lr(0), {2});
  expect_values(optimizer.lr(1), {1});
}

TEST(LrSchedule, cycles_stay_finite_at_their_edges) {
  expect_factors(one_cycle(2, {.pct_start = 0.5, .div_factor = 2, .final_div_factor = 5}),
                 {1, 0.1, 0.1});
  expect_factors(one_cycle(2, {.pct_start = 1, .div_factor = 2}), {0.5, 1, 1});
  EXPECT_LE(cosine_restarts(1, 1000)(INT64_MAX), 1);
  expect_error<ValueError>([] { cosine_restarts(2, 0); }, "growth is 0");
  expect_error<ValueError>([] { one_cycle(5, {.pct_start = 2}); }, "pct_start 2");
}

TEST(ReduceLROnPlateau, lowers_every_group_and_refuses_a_number_in_a_trace) {
  const SGD optimizer({SGD::Group{{ones({1})}, {.lr = 8}}, SGD::Group{{ones({1})}, {.lr = 4}}});
  const ReduceLROnPlateau scheduler(optimizer, {.factor = 0.5, .patience = 0});
  scheduler.step(test::nan);
  expect_values(stack({optimizer.lr(0), optimizer.lr(1)}), {4, 2});
  expect_error<TraceError>(compile([&] { scheduler.step(1.0); }), "plain number");
  expect_error<ShapeError>([&] { scheduler.step(ones({2})); }, "one element");
  expect_error<ValueError>([&] { ReduceLROnPlateau(optimizer, {.factor = 1}); }, "factor is 1");
}

}  // namespace
}  // namespace taper::optim
