#pragma once

// Cuts a graph at its control nodes into straight-line graphs, which any back end can compile.

#include <optional>
#include <variant>
#include <vector>

#include "taper/compiler/graph/graph.h"

namespace taper::detail {

/// A graph without control nodes, or a control node of the graph that was cut.
using Segment = std::variant<Graph, const Node*>;

struct Segments {
  /// In order. They share the graph's values, and each graph has all symbols known by then.
  std::vector<Segment> steps;
  /// What is left after the last control node, if anything. It makes all the graph's writes.
  std::optional<Graph> last;
  /// For each output of the graph: a value that a step has put in memory of its own, or else
  /// undefined, for the next output of `last`.
  Tensors outputs;
};

/// Each node runs as late as it can, where it fuses with its readers. The graph's writes come last
/// of all, so a check that fails on a number leaves the inputs as they were.
Segments cut_into_segments(const Graph& graph);

}  // namespace taper::detail
