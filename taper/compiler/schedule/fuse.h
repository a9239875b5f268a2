#pragma once

#include <variant>
#include <vector>

#include "taper/compiler/schedule/group.h"

namespace taper::detail::schedule {

using FusedTask = std::variant<Group, Call>;

/// The fusion pass. It moves each stage, in program order, into an earlier group that produces or
/// reads its data.
std::vector<FusedTask> fuse(std::vector<Task> tasks, const Plan& plan);

}  // namespace taper::detail::schedule
