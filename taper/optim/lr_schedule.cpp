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

/// Half a cosine wave, as `share` goes from 0 to 1.
double along_cosine(double from, double to, double share) {
  return std::lerp(to, from, (1 + std::cos(std::numbers::pi * share)) / 2);
}

}  // namespace

LrSchedule step_decay(int64_t step_size, double gamma) {
  expect_steps("step_decay", step_size, 1);
  return [=](int64_t step) {
    const int64_t decays = step / step_size;
    return std::pow(gamma, static_cast<double>(decays));
  };
}

LrSchedule multi_step_decay(std::vector<int64_t> milestones, double gamma) {
  return [gamma, milestones = std::move(milestones)](int64_t step) {
    return std::pow(gamma,
                    std::ranges::count_if(milestones, [&](int64_t at) { return at <= step; }));
  };
}

LrSchedule exponential_decay(double gamma) { return step_decay(1, gamma); }

LrSchedule polynomial_decay(int64_t steps, double power) {
  expect_steps("polynomial_decay", steps, 1);
  return [=](int64_t step) { return std::pow(1 - fraction(std::min(step, steps), steps), power); };
}

LrSchedule linear_ramp(int64_t steps, double start_factor, double end_factor) {
  expect_steps("linear_ramp", steps, 1);
  return [=](int64_t step) {
    return std::lerp(start_factor, end_factor, fraction(std::min(step, steps), steps));
  };
}

LrSchedule cosine_decay(int64_t steps, double final_factor) {
  expect_steps("cosine_decay", steps, 1);
  return [=](int64_t step) {
    return along_cosine(1, final_factor, fraction(std::min(step, steps), steps));
  };
}

LrSchedule cosine_restarts(int64_t steps, int64_t growth, double final_factor) {
  expect_steps("cosine_restarts", steps, 1);
  if (growth < 1) fail<ValueError>("cosine_restarts: growth is {}, but must be at least 1", growth);
  return [=](int64_t step) {
    // A double, since the length may outgrow an integer.
    auto length = static_cast<double>(steps);
    auto within = static_cast<double>(growth == 1 ? step % steps : step);
    while (within >= length) {
      within -= length;
      length *= static_cast<double>(growth);
    }
    return along_cosine(1, final_factor, within / length);
  };
}

LrSchedule triangular_cycles(int64_t steps, double peak_factor) {
  expect_steps("triangular_cycles", steps, 1);
  return [=](int64_t step) {
    const double share = fraction(step % steps, steps);
    return std::lerp(1.0, peak_factor, (step / steps) % 2 == 0 ? share : 1 - share);
  };
}

LrSchedule one_cycle(int64_t steps, const OneCycleOptions& options) {
  expect_steps("one_cycle", steps, 1);
  if (!(options.pct_start >= 0 && options.pct_start <= 1 && options.div_factor > 0 &&
        options.final_div_factor > 0)) {
    fail<ValueError>(
        "one_cycle: pct_start {} must be in [0, 1], and the factors {} and {} positive",
        options.pct_start, options.div_factor, options.final_div_factor);
  }
  const double start = 1 / options.div_factor;
  const double end = start / options.final_div_factor;
  const double peak = (options.pct_start * static_cast<double>(steps)) - 1;
  const auto last = static_cast<double>(steps - 1);
  return [=](int64_t step) {
    const double at = std::min(static_cast<double>(step), last);
    if (at > peak) return along_cosine(1, end, (at - peak) / (last - peak));
    return along_cosine(start, 1, peak > 0 ? at / peak : 1);
  };
}

LrSchedule in_sequence(LrSchedule first, int64_t steps, LrSchedule then) {
  expect_steps("in_sequence", steps, 0);
  if (!first || !then) fail<ValueError>("in_sequence: a schedule is an empty function");
  return [first = std::move(first), steps, then = std::move(then)](int64_t step) {
    return step < steps ? first(step) : then(step - steps);
  };
}

LrSchedule linear_warmup(int64_t steps, LrSchedule then) {
  expect_steps("linear_warmup", steps, 0);
  if (!then) fail<ValueError>("linear_warmup: the schedule that follows is an empty function");
  return in_sequence([=](int64_t step) { return fraction(step + 1, steps); }, steps,
                     std::move(then));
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
