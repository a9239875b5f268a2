#pragma once

#include <span>
#include <string>
#include <vector>

#include "taper/autograd/grad_node.h"
#include "taper/distributed/dtensor.h"

namespace taper::detail {

/// Sharded parameters of one dtype that travel together: in one all-gather, and their gradients in
/// one reduce-scatter. All tensors here are plain. Under tensor parallelism, a whole one is still
/// only this rank's part along that mesh.
struct ShardedUnit {
  /// Starts to gather. The result may be pending.
  Tensor start_gather(const Tensors& shards) const;
  /// The whole tensors, each at the start of a storage of its own.
  Tensors finish_gather(const Tensor& gathered) const;

  struct Scattered {
    /// It may be pending.
    Tensor shard;
    /// Unless this rank surely had a gradient: whether any had, as one bool.
    Tensor is_present;
  };
  /// The shards of the means of those gradients that are `needed`. Some may be undefined.
  std::vector<Scattered> scatter_gradients(const Gradients& grads,
                                           std::span<const bool> needed) const;

  distributed::Group group;
  DType shard_dtype = DType::Float32;
  DType whole_dtype = DType::Float32;
  /// Its submodule, whose whole tensors are freed when another's are gathered. Empty if they stay.
  std::string path;
  Tensors parameters;
  std::vector<Shape> whole_sizes;
  /// How each parameter was distributed before it was sharded, or null.
  std::vector<std::shared_ptr<const distributed::DTensor>> inner_layouts;
};

}  // namespace taper::detail
