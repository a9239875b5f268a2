#pragma once

// A row loop runs many nodes on one block of rows before it goes on to the next block. Within it,
// each lane of a vector holds another row. So small matrices, short reductions and any change of
// layout run at full width, and temporaries stay in the cache however many rows there are.

#include <optional>
#include <vector>

#include "taper/compiler/schedule/rows/axes.h"

namespace taper::detail::schedule {

struct RowLoop {
  /// How a value comes in or goes out.
  enum class Passing : uint8_t {
    Table,  // Whole, in its usual layout.
    Rows,   // Block by block, to or from its usual layout.
    Kept,   // Between two loops, laid out as it is within them.
  };

  SymInt rows;
  int64_t rows_per_block = 0;
  /// Its inputs and outputs stand for the tensor arguments and the results of the loop's node.
  Graph body;
  std::vector<Passing> inputs;
  std::vector<Passing> outputs;
  /// Of all values but the tables. A scatter's result has the axis of its nest.
  ValueMap<RowAxis> axes;
  /// By each node's result.
  ValueMap<RowNode::Kind> kinds;
};

/// The operator of a node that stands for a loop. It takes tensors, and the loop's position.
const Operator& row_loop_operator();

struct LoopedGraph {
  Graph graph;
  std::vector<RowLoop> loops;
};

/// Returns nothing if no part of the graph gains from a row loop.
std::optional<LoopedGraph> form_row_loops(const Graph& graph, const Backend& backend);

}  // namespace taper::detail::schedule
