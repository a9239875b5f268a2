#pragma once

#include <cstdint>
#include <functional>

#include "taper/core/base/export.h"
#include "taper/optim/optimizer.h"

TAPER_API_BEGIN

namespace taper::optim {

/// The factor on the initial learning rate after some number of steps. Any function will do.
using LrSchedule = std::function<double(int64_t step)>;

/// Multiplies by `gamma` after every `step_size` steps.
LrSchedule step_decay(int64_t step_size, double gamma = 0.1);

/// Falls from 1 to `final_factor` along half a cosine wave of `steps`, and stays there.
LrSchedule cosine_decay(int64_t steps, double final_factor = 0);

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
