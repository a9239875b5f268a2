#pragma once

// Lets collectives run while kernels do. Neither pass changes the order of the collectives, so
// processes that schedule other sizes still make the same calls.

#include <optional>

#include "taper/compiler/schedule/plan.h"

namespace taper::detail::schedule {

/// Moves each collective ahead of the work since the previous one that it does not need. Going
/// further would gather every layer's weights at once. Nothing if there is no collective.
std::optional<Graph> start_collectives_early(const Graph& graph);

/// Adds each collective's Wait, just before the first step that needs it.
void wait_for_collectives_late(Plan& plan);

}  // namespace taper::detail::schedule
