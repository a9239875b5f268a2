#pragma once

#include <optional>

#include "taper/compiler/graph/graph.h"

namespace taper::detail::schedule {

/// An unrolled loop leaves many thin matmuls, each of which reads a whole weight or writes its
/// gradient for little arithmetic. This concatenates those that share their right operand along the
/// rows, and those whose results are only summed along the inner dimension. Returns nothing if
/// there are none.
std::optional<Graph> merge_matmuls(const Graph& graph);

}  // namespace taper::detail::schedule
