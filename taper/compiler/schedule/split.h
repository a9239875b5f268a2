#pragma once

// Passes that turn one stage into several.

#include <vector>

#include "taper/compiler/schedule/stage.h"

namespace taper::detail::schedule {

/// Turns a long reduction with few results into partial results and a short reduction over those.
/// The pieces depend only on the sizes, so the thread count never changes a sum.
void split_reductions(std::vector<Task>& tasks, Plan& plan);

/// Runs the checks of a stage that may store into an input before it, so that a bad index leaves
/// the input as it was.
void split_off_checks(std::vector<Task>& tasks, const Plan& plan);

}  // namespace taper::detail::schedule
