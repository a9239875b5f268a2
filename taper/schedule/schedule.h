#pragma once

#include "taper/graph/graph.h"
#include "taper/schedule/plan.h"
#include "taper/schedule/target.h"

namespace taper::detail::schedule {

/// A verified plan that computes the graph. It reads no symbolic value, so it adds no guard.
Plan make_plan(const Graph& graph, const Target& target);

}  // namespace taper::detail::schedule
