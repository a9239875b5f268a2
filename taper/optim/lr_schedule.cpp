#include "taper/optim/lr_schedule.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "taper/core/base/fail.h"

namespace taper::optim {

using detail::fail;

namespace {

void expect_steps(std::string_view function, int64_t steps, int64_t least) {
  if (steps < least) {
    fail<ValueError>("{}: the number of steps is {}, but must be at least {}", function, steps,
                     least);
  }
}

double fraction(int64_t part, int64_t whole) {
  return static_cast<double>(part) / static_cast<double>(whole);
}

}  // namespace

LrSchedule step_decay(int64_t step_size, double gamma) {
  expect_steps("step_decay", step_size, 1);
  return [=](int64_t step) {
    const int64_t decays = step / step_size;
    return std::pow(gamma, static_cast<double>(decays));
  };
}

LrSchedule cosine_decay(int64_t steps, double final_factor) {
  expect_steps("cosine_decay", steps, 1);
  return [=](int64_t step) {
    const double angle = std::numbers::pi * fraction(std::min(step, steps), steps);
    return std::lerp(final_factor, 1.0, (1 + std::cos(angle)) / 2);
  };
}

LrSchedule linear_warmup(int64_t steps, LrSchedule then) {
  expect_steps("linear_warmup", steps, 0);
  if (!then) fail<ValueError>("linear_warmup: the schedule that follows is an empty function");
  return [steps, then = std::move(then)](int64_t step) {
    return step < steps ? fraction(step + 1, steps) : then(step - steps);
  };
}

LrScheduler::LrScheduler(const Optimizer& optimizer, LrSchedule schedule, int64_t step)
    : optimizer_(&optimizer), schedule_(std::move(schedule)) {
  expect_steps("LrScheduler", step, 0);
  if (!schedule_) fail<ValueError>("LrScheduler: the schedule is an empty function");
  move_to(step);
}

void LrScheduler::move_to(int64_t step) {
  const double factor = schedule_(step);
  for (size_t group = 0; group < optimizer_->group_count(); ++group) {
    optimizer_->set_lr(group, optimizer_->initial_lr(group) * factor);
  }
  step_ = step;
}

}  // namespace taper::optim
