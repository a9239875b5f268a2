#pragma once

#include <optional>
#include <vector>

#include "taper/compiler/graph/graph.h"

namespace taper::detail {

/// A graph, cut into what depends only on frozen inputs and the rest.
struct FoldedGraph {
  Graph folded;
  /// Where the inputs of `folded` are among the whole graph's.
  std::vector<size_t> positions;
  /// Takes the whole graph's inputs, and then the outputs of `folded`.
  Graph rest;
};

/// Returns nothing if there is nothing to fold. A value that is larger than the weights that it is
/// made of, as a dequantized one is, stays in the rest: reading it would cost more than making it.
std::optional<FoldedGraph> fold_frozen(const Graph& graph, const ValueSet& frozen);

}  // namespace taper::detail
