#pragma once

// The nodes that only the toolkit's graphs have. Tracing a run of such a graph removes them.

#include "taper/compiler/graph/graph.h"

namespace taper::detail {

/// `prims::call(Any callee)`: calls a function or a graph with any further arguments.
const Operator& call_operator();

/// `prims::getitem(Any self, Any key)`: an element of a list or tuple, by position or field name.
const Operator& getitem_operator();

/// `prims::draw(int count)`: takes draws from the generator, and defines the first's seed and
/// counter.
const Operator& draw_operator();

}  // namespace taper::detail
