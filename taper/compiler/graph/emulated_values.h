#pragma once

// Values whose dtypes are not native. Dispatch has turned all that computes with them into calls on
// native ones, so in a graph they meet only control nodes and the views to and from native dtypes.

#include <optional>

#include "taper/compiler/graph/recording.h"

namespace taper::detail {

/// The earlier value that a call would give, if it only undoes the joining or the splitting of
/// complex numbers. Otherwise undefined. This is what lets complex operators fuse.
Tensor undone_pairing(const Recording& recording, const Operator& op, Arguments arguments);

/// The graph with a value of its `native_type` for each such value, or nothing if it has none.
std::optional<Graph> with_native_values(const Graph& graph);

}  // namespace taper::detail
