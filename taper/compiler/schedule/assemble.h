#pragma once

#include <vector>

#include "taper/compiler/schedule/fuse.h"

namespace taper::detail::schedule {

/// Appends a step for each task. A group becomes one kernel, and a result that only this kernel
/// reads stays in a register or a local buffer.
void assemble(std::vector<FusedTask> tasks, Plan& plan);

}  // namespace taper::detail::schedule
