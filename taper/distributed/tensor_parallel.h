#pragma once

// Linear layers whose weights are sharded over a group. Each takes over the parameters of an
// ordinary layer, with the first rank's values, and can replace it in its module:
//
//     block.up = ColumnParallelLinear(*block.up, mesh["tp"]);
//     block.down = RowParallelLinear(*block.down, mesh["tp"]);
//
// They take and return plain tensors. Such a pair costs one all-reduce in each direction.

#include "taper/core/base/export.h"
#include "taper/distributed/group.h"
#include "taper/nn/layers.h"

TAPER_API_BEGIN

namespace taper::distributed {

/// Whether a rank has only its own share of a tensor's last dimension, or all of it.
enum class Features : bool { Sharded, Whole };

/// Shards the output features. The input must be the same on all ranks.
class ColumnParallelLinear : public nn::Linear {
 public:
  ColumnParallelLinear(const nn::Linear& layer, const Group& group,
                       Features output = Features::Sharded);

  Tensor operator()(const Tensor& x) const override;

 private:
  Group group_;
  Features output_;
};

/// Shards the input features. The result is the same on all ranks.
class RowParallelLinear : public nn::Linear {
 public:
  RowParallelLinear(const nn::Linear& layer, const Group& group,
                    Features input = Features::Sharded);

  Tensor operator()(const Tensor& x) const override;

 private:
  Group group_;
  Features input_;
};

}  // namespace taper::distributed

TAPER_API_END
