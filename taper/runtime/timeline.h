#pragma once

// The clock readings behind profiles. Recording keeps only numbers; text is made of them later.

#include <memory>
#include <span>
#include <vector>

#include "taper/core/base/scoped_value.h"
#include "taper/core/symbolic/evaluator.h"
#include "taper/runtime/step_label.h"

namespace taper::detail {

/// One label for each step that a program runs.
struct ProgramLabels {
  /// A size that each run decides. The label has zero.
  struct Size {
    size_t type = 0;
    size_t dim = 0;
    size_t slot = 0;
  };

  /// Takes labels whose sizes are in terms of `symbols`.
  static ProgramLabels of(std::vector<StepLabel> steps, std::span<const Scalar> symbols);

  std::vector<StepLabel> steps;
  Formulas formulas;
  /// For each step.
  std::vector<std::vector<Size>> sizes;
};

struct TimedRun {
  std::shared_ptr<const ProgramLabels> labels;
  std::vector<Word> symbols;
  /// When the run began, and then when each step ended. A step that threw has none.
  std::vector<double> times;

  size_t step_count() const { return times.size() - 1; }
  double seconds_of(size_t step) const { return times[step + 1] - times[step]; }
};

using Timeline = std::vector<TimedRun>;

/// Where this thread's steps are recorded, or null.
Timeline*& current_timeline();

/// Seconds on the steady clock.
double seconds_now();

/// Adds a run to the current timeline, which must exist. What a step calls counts as that step.
class RunTimer {
 public:
  RunTimer(std::shared_ptr<const ProgramLabels> labels, std::span<const Word> symbols);

  /// Steps that have run together share their time in proportion to `shares`, or else equally.
  void end_steps(size_t count = 1, std::span<const double> shares = {});

 private:
  TimedRun& run_;
  ScopedValue<Timeline*> pause_;
};

/// `numbers` for the given values of `symbols`.
Shape evaluated(const Shape& numbers, std::span<const Scalar> symbols,
                std::span<const Word> values);

/// The label of a step, with the sizes of that run.
StepLabel label_in(const TimedRun& run, size_t step);

}  // namespace taper::detail
