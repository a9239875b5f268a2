#pragma once

#include <optional>

#include "taper/compiler/graph/graph.h"

namespace taper::detail::schedule {

/// Removes the copies that come of cutting tensors up and joining them:
///
/// - The gradients of slices, each put into zeros and all added up, become one `cat`.
/// - A scatter of a `cat` becomes a `cat` of scatters.
/// - A slice of a gather becomes a gather from a slice.
/// - A slice of a `cat` reads the parts that it covers.
///
/// Returns nothing if there is none of these.
std::optional<Graph> simplify_slices(const Graph& graph);

}  // namespace taper::detail::schedule
