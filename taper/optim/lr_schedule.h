#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "taper/core/base/export.h"
#include "taper/optim/optimizer.h"

TAPER_API_BEGIN

namespace taper::optim {

/// The factor on the initial learning rate after some number of steps. Any function will do.
using LrSchedule = std::function<double(int64_t step)>;

/// Multiplies by `gamma` after every `step_size` steps.
LrSchedule step_decay(int64_t step_size, double gamma = 0.1);

/// Multiplies by `gamma` at each of `milestones`.
LrSchedule multi_step_decay(std::vector<int64_t> milestones, double gamma = 0.1);

/// Multiplies by `gamma` after every step.
LrSchedule exponential_decay(double gamma);

/// Falls from 1 to 0 as `pow(1 - step / steps, power)`, and stays there.
LrSchedule polynomial_decay(int64_t steps, double power = 1);

/// Goes from one factor to the other in `steps` equal parts, and stays there.
LrSchedule linear_ramp(int64_t steps, double start_factor, double end_factor = 1);

/// Falls from 1 to `final_factor` along half a cosine wave of `steps`, and stays there.
LrSchedule cosine_decay(int64_t steps, double final_factor = 0);

/// `cosine_decay` again and again, each time for `growth` times as many steps.
LrSchedule cosine_restarts(int64_t steps, int64_t growth = 1, double final_factor = 0);

/// Rises from 1 to `peak_factor` in `steps` equal parts, falls back in as many, and so on.
LrSchedule triangular_cycles(int64_t steps, double peak_factor);

struct OneCycleOptions {
  /// The share of the steps in which the rate rises.
  double pct_start = 0.3;
  /// The first factor is one over this, and the last is less by `final_div_factor` again.
  double div_factor = 25;
  double final_div_factor = 1e4;
};

/// Rises to 1 and then falls, each along half a cosine wave, within `steps`. Then it stays.
LrSchedule one_cycle(int64_t steps, const OneCycleOptions& options = {});

/// Follows `first` for `steps`, and then `then` from its own step 0.
LrSchedule in_sequence(LrSchedule first, int64_t steps, LrSchedule then);

/// Rises in `steps` equal parts from 1 / steps to 1, then follows `then` from its own step 0.
LrSchedule linear_warmup(int64_t steps, LrSchedule then = [](int64_t) { return 1.0; });

/// Sets an optimizer's learning rates from a schedule. Use it between calls of a compiled step,
/// which reads the rates anew each time and is not recompiled.
class LrScheduler {
 public:
  /// Sets the rates for `step`, which a resumed run passes. The optimizer must outlive this.
  LrScheduler(const Optimizer& optimizer, LrSchedule schedule, int64_t step = 0);
  LrScheduler(const Optimizer&& optimizer, LrSchedule schedule, int64_t step = 0) = delete;

  /// Moves on to the next step's rates.
  void step() { move_to(step_ + 1); }
  int64_t current_step() const { return step_; }

 private:
  void move_to(int64_t step);

  const Optimizer* optimizer_;
  LrSchedule schedule_;
  int64_t step_ = 0;
};

}  // namespace taper::optim

TAPER_API_END
