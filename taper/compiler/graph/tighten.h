#pragma once

#include "taper/compiler/graph/graph.h"
#include "taper/core/symbolic/shape_env.h"

namespace taper::detail {

/// A copy of `graph` for use where the guards of `shapes` hold, with what they imply written into
/// its types and arguments: equal sizes become one expression, and a broadcast size becomes 1.
/// Lowerings and the scheduler look only at the expressions, so they depend on this.
Graph tighten(const Graph& graph, const ShapeEnv& shapes);

}  // namespace taper::detail
