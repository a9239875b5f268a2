#pragma once

#include <taper/distributed/distributed.h>
#include <taper/taper.h>

#include <optional>
#include <string>

namespace cli {

/// The processes of `taper train`. Without `--parallel` there is one, and MPI never starts.
class Ranks {
 public:
  /// `mode` is "ddp", "fsdp" or empty.
  Ranks(const taper::ExportedModule& model, const std::string& mode)
      : model_(model), is_parallel_(!mode.empty()) {
    if (mode == "ddp") replicated_.emplace(model);
    if (mode == "fsdp") sharded_ = taper::distributed::fully_shard(model);
  }

  int64_t own() const { return is_parallel_ ? taper::distributed::rank() : 0; }
  int64_t count() const { return is_parallel_ ? taper::distributed::world_size() : 1; }

  taper::Tensors call_model(const taper::Tensors& inputs) const {
    return sharded_ ? (*sharded_)(model_, inputs) : model_(inputs);
  }

  /// All ranks get the same bits, and so come to the same decisions.
  taper::Tensor combine(const taper::Tensor& x, taper::distributed::ReduceOp op) const {
    return is_parallel_ ? all_reduce(x, op) : x;
  }

  /// The whole weights on the first rank, and nothing on the others.
  taper::StateDict gather_weights() const {
    taper::StateDict weights;
    for (const auto& [name, part] : model_.state_dict()) {
      const taper::Tensor whole = taper::distributed::full_tensor(part);
      if (own() == 0) weights[name] = whole;
    }
    return weights;
  }

 private:
  const taper::ExportedModule& model_;
  bool is_parallel_;
  std::optional<taper::distributed::DistributedDataParallel> replicated_;
  std::optional<taper::distributed::FullySharded> sharded_;
};

}  // namespace cli
