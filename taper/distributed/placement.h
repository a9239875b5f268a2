#pragma once

// How a tensor lies along one dimension of a mesh.

#include <string>
#include <variant>
#include <vector>

#include "taper/core/base/export.h"
#include "taper/distributed/collectives.h"

TAPER_API_BEGIN

namespace taper::distributed {

/// Each rank has all of it.
struct Replicate {
  bool operator==(const Replicate&) const = default;
};

/// Each rank has one of the pieces that `chunk` cuts along `dim`. The last may be short or empty.
struct Shard {
  int64_t dim = 0;
  bool operator==(const Shard&) const = default;
};

/// Each rank has a term, and the tensor is what `all_reduce` would make of them.
struct Partial {
  ReduceOp op = ReduceOp::Sum;
  bool operator==(const Partial&) const = default;
};

using Placement = std::variant<Replicate, Shard, Partial>;

/// One for each dimension of a mesh. A later Shard cuts the piece that an earlier one has left.
using Placements = std::vector<Placement>;

/// As in "[Shard(0), Partial(sum)]".
std::string to_string(const Placements& placements);

}  // namespace taper::distributed

TAPER_API_END
