#pragma once

#include <functional>

#include "taper/compiler/schedule/plan.h"

namespace taper::detail::schedule {

using Function = std::function<Tensors(const Tensors&)>;

/// Traces `function`, expects its program to give the results and make the writes that eager mode
/// does, and returns the plan. The arguments keep their values.
Plan checked_plan(const Function& function, const Tensors& arguments);

/// The same, with the loop interpreter in place of machine code.
void check_interpreted(const Function& function, const Tensors& arguments);

/// The same, with small launches batched as for a GPU. Each batch runs backwards.
Plan checked_batched_plan(const Function& function, const Tensors& arguments);

std::vector<const Launch*> launches_of(const Plan& plan);
size_t count_kernels(const Plan& plan);
size_t count_row_loops(const Plan& plan);
size_t count_calls(const Plan& plan);
/// The most points that any one launch runs over.
int64_t largest_launch(const Plan& plan);

}  // namespace taper::detail::schedule
