#pragma once

// Estimates for row loops, in cycles for each row. They decide speed and the order of sums, so they
// are the same on every machine.

#include "taper/compiler/schedule/rows/axes.h"

namespace taper::detail::schedule {

/// Whether a library would spend more on starting each product than on its arithmetic.
bool is_batch_of_small_matmuls(const Node& node);

/// Of a node whose loops have `points` for each row, with that much arithmetic at each.
double cost_in_lanes(const Node& node, int64_t points, int arithmetic_cost);
/// Of moving a value between its usual layout and the lanes.
double cost_of_transposing(const Tensor& value, const RowAxis& axis);
/// Of storing a value for a later loop and loading it there.
double cost_of_keeping(const Tensor& value, const RowAxis& axis);

/// For each number of rows, how many of them a block has.
SymbolMap<int64_t> choose_block_sizes(const RowStructure& rows, const Dataflow& flow,
                                      const TargetInfo& target);

/// Into how many streams a loop with these scatters cuts its blocks. Each stream adds to totals of
/// its own, so threads on different streams never take cache lines from each other.
int64_t choose_streams(std::span<const Node* const> scatters);

/// Whether a connected part of the structure is faster in row loops than node by node.
bool gains_from_lanes(std::span<const Node* const> part, const RowStructure& rows,
                      const Dataflow& flow);

}  // namespace taper::detail::schedule
