#pragma once

#include <optional>

#include "taper/compiler/graph/graph.h"

namespace taper::detail::schedule {

/// An unrolled loop leaves many thin matmuls, each of which goes through a whole weight or its
/// gradient for little arithmetic. This joins those that share their right factor by rows, and
/// those that are only added up by depth. Returns nothing if there are none.
std::optional<Graph> merge_matmuls(const Graph& graph);

}  // namespace taper::detail::schedule
