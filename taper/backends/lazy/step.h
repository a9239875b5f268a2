#pragma once

#include <deque>
#include <utility>
#include <vector>

#include "taper/compiler/graph/graph.h"

namespace taper::detail::lazy {

/// The recorded nodes that have to run. It refers to them, and does not copy them.
struct Step {
  /// Finds the nodes that the outputs and the writes need, and the checks.
  /// `writes` pairs an input with its new value.
  Step(const std::deque<Node>& recorded, Tensors outputs,
       const std::vector<std::pair<Tensor, Tensor>>& writes);

  /// With copies of the nodes, in which each number is a constant.
  Graph graph() const;

  /// The written ones, and then the others in the order of first use.
  Tensors inputs;
  std::vector<const Node*> nodes;
  Tensors outputs;
  std::vector<Graph::Write> writes;
};

}  // namespace taper::detail::lazy
