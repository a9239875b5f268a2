#pragma once

#include <span>
#include <vector>

#include "taper/compiler/schedule/rows/loops.h"
#include "taper/compiler/schedule/stage.h"

namespace taper::detail::schedule {

/// Appends the stages of a loop whose inputs and outputs lie at `operands` and `results`.
///
/// The last block is filled up with repeats of the last row. Those compute and check what that row
/// does, so only a scatter has to tell them apart.
void lower_row_loop(const RowLoop& loop, std::span<const Location> operands,
                    std::span<const Location> results, Plan& plan, std::vector<Task>& tasks);

}  // namespace taper::detail::schedule
