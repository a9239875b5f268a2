#pragma once

#include <memory>

#include "taper/distributed/sharded_unit.h"

namespace taper::detail {

/// The unit's whole tensors. Their gradients go back to `shards` as the means over the ranks, and
/// one that no rank has stays absent.
Tensors gather_with_history(const std::shared_ptr<const ShardedUnit>& unit, const Tensors& shards);

}  // namespace taper::detail
