#pragma once

#include <vector>

#include "taper/compiler/schedule/rows/axes.h"

namespace taper::detail::schedule {

/// Chooses the nodes that a loop repeats, so that it gets the `wanted` values at the least cost.
/// The other ways to get one are to have an earlier loop keep it, which is cheaper for those in
/// `kept`, or to transpose it from its usual layout.
std::vector<const Node*> choose_recomputed(const Tensors& wanted, const ValueSet& kept,
                                           const RowStructure& rows, const Dataflow& flow);

/// Whether a loop makes the value in its lanes.
bool is_made_in_lanes(const Tensor& value, const RowStructure& rows, const Dataflow& flow);

}  // namespace taper::detail::schedule
