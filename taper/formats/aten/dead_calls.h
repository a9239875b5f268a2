#pragma once

#include "taper/formats/aten/graph.h"

namespace taper::detail::aten {

/// The graph without the unsupported calls that nothing needs, and without the calls that use their
/// results. A call that may change an argument stays, so one from outside ATen always does.
Graph without_dead_unsupported_calls(Graph graph);

}  // namespace taper::detail::aten
