#pragma once

#include <functional>

#include "taper/compiler/graph/graph.h"
#include "taper/core/symbolic/evaluator.h"

namespace taper::detail {

/// A graph, and what to run it with.
struct TracedGraph {
  Graph graph;
  /// One real tensor per input of the graph: the arguments first, then what the function captured.
  Tensors inputs;
  /// The values of the graph's symbols: the generator's state, if the function draws.
  std::vector<Word> symbols;
};

/// Traces one call into a functional graph, specialized to these arguments. Unlike `compile`, it
/// keeps neither the aliasing nor the history of the results.
TracedGraph make_graph(const std::function<Tensors(const Tensors&)>& function,
                       const Tensors& arguments);

}  // namespace taper::detail
