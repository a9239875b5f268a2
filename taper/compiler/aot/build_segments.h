#pragma once

#include <functional>

#include "taper/compiler/graph/graph.h"
#include "taper/runtime/segmented_program.h"

namespace taper::detail {

/// Compiles a graph that has no control nodes.
using SegmentCompiler = std::function<std::unique_ptr<Executable>(const Graph&)>;

/// Compiles any graph: its segments, and the control nodes between them.
runtime::SegmentedProgram compile_segments(const Graph& graph, const SegmentCompiler& compile);

/// The symbols whose values a run leaves: the graph's, then those that its nodes define.
std::vector<Scalar> symbols_after(const Graph& graph);

}  // namespace taper::detail
