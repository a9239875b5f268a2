#pragma once

// Finds the parts of a graph that do the same small work for each of many rows, such as the edges
// of a graph or the matrices of a batch.

#include <unordered_map>

#include "taper/compiler/schedule/dataflow.h"
#include "taper/compiler/schedule/loop_body.h"
#include "taper/runtime/backend.h"

namespace taper::detail::schedule {

/// Where a tensor has its rows. A reshape may have merged them with other dimensions, so the
/// coordinate along `dim` is `(outer * rows + row) * inner + within`. All other sizes are constant.
struct RowAxis {
  int64_t dim = 0;
  int64_t inner = 1;
  SymInt rows;

  bool operator==(const RowAxis& other) const {
    return dim == other.dim && inner == other.inner && identical(rows, other.rows);
  }

  /// The sizes of one row.
  Shape row_sizes(const Shape& sizes) const;
  int64_t row_length(const Shape& sizes) const { return numel(row_sizes(sizes)).value(); }
  /// Opens loops over the elements of one row, and returns the point that they run over.
  Index open_row(LoopBody& body, const Shape& sizes, const SymInt& row) const;
};

/// A node whose work on one row needs only that row of its operands, and any part of its tables.
struct RowNode {
  enum class Kind : uint8_t {
    Plain,
    Free,     // A view or a constant, which is repeated wherever it is needed.
    Gather,   // Looks its rows up in a table.
    Scatter,  // Stores its rows at positions from data. Its result is a table.
  };

  Kind kind = Kind::Plain;
  /// Of its result, or of a scatter's nest.
  RowAxis axis;
  SmallVector<Tensor, 3> operands;
  SmallVector<Tensor, 2> tables;
  /// Roughly the cycles that one row takes.
  double cost = 0;
};

struct RowStructure {
  ValueMap<RowAxis> axes;
  std::unordered_map<const Node*, RowNode> nodes;

  const RowNode* find(const Node* node) const;
};

/// Starts from gathers, scatters and batches of small matmuls, and follows their rows through the
/// lowerings of other nodes. Keeps the connected parts that are likely to run faster with their
/// rows in the lanes. The nodes in `excluded` are in none.
RowStructure find_rows(const Dataflow& flow, const std::unordered_set<const Node*>& excluded,
                       const Backend& backend);

}  // namespace taper::detail::schedule
