#pragma once

#include "taper/compiler/graph/graph.h"
#include "taper/compiler/schedule/plan.h"

namespace taper::detail::schedule {

/// A verified plan that computes the graph. It reads no symbolic value, so it adds no guard.
Plan make_plan(const Graph& graph, Device device);

}  // namespace taper::detail::schedule
