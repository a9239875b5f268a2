#pragma once

#include <vector>

#include "taper/compiler/graph/graph.h"
#include "taper/compiler/schedule/rows/loops.h"
#include "taper/compiler/schedule/stage.h"
#include "taper/runtime/backend.h"

namespace taper::detail::schedule {

/// Turns each materialized value into stages or a call, and adds their buffers to an empty plan.
/// Nothing is in place yet: a Write node starts with a copy of its base, and the last tasks copy
/// new values to the inputs that the graph writes.
std::vector<Task> lower(const Graph& graph, std::span<const RowLoop> loops, const Backend& backend,
                        Plan& plan);

}  // namespace taper::detail::schedule
