#pragma once

#include <vector>

#include "taper/compiler/schedule/rows/axes.h"

namespace taper::detail::schedule {

/// The nodes of one row loop, or a single node that runs outside any.
struct NodeGroup {
  std::vector<const Node*> nodes;
  bool is_loop = false;
};

/// Puts the nodes in an order in which those of each loop are together. A loop takes nodes in the
/// program's order until some node of a loop needs all of one of its results. Free nodes are listed
/// outside. No node moves past one of the `barriers`.
std::vector<NodeGroup> group_by_loop(const Dataflow& flow, const RowStructure& rows,
                                     const std::unordered_set<const Node*>& barriers);

}  // namespace taper::detail::schedule
