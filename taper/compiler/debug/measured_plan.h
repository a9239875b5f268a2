#pragma once

#include <optional>

#include "taper/compiler/aot/journal.h"

namespace taper::detail {

/// A plan of a journal with the sizes and times of its profile runs, in numbers fit for drawing. If
/// it never ran, as in a branch not taken, it has no times and its sizes are estimates.
struct MeasuredPlan {
  struct Step {
    StepLabel label;
    /// The median over the profile runs, each of which adds up all runs of the step.
    double seconds = 0;
    /// The later steps that read what it stores, ascending.
    std::vector<size_t> readers;
  };

  /// A place in the arena, from the first step that uses it to the last.
  struct Block {
    int64_t offset = 0;
    int64_t bytes = 0;
    size_t first_step = 0;
    size_t last_step = 0;
    std::string type;
  };

  MeasuredPlan(const Journal::Kernels& kernels, const std::vector<Timeline>& profile_runs);

  std::string title;
  std::vector<Step> steps;
  std::vector<Block> blocks;
  int64_t arena_bytes = 0;
  int64_t output_bytes = 0;
  bool has_run = false;
  double seconds = 0;
};

}  // namespace taper::detail
