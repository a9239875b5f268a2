#include <taper/distributed/distributed.h>

#include "cli/ranks.h"

namespace cli {
namespace {

namespace distributed = taper::distributed;

class ParallelRanks final : public Ranks {
 public:
  ParallelRanks(const taper::ExportedModule& model, bool shards) : Ranks(model) {
    if (shards) {
      sharded_ = distributed::fully_shard(model);
    } else {
      replicated_.emplace(model);
    }
  }

  bool is_parallel() const override { return true; }
  int64_t own() const override { return distributed::rank(); }
  int64_t count() const override { return distributed::world_size(); }

  taper::Tensors call_model(const taper::Tensors& inputs) const override {
    return sharded_ ? (*sharded_)(model(), inputs) : model()(inputs);
  }

  taper::Tensor mean(const taper::Tensor& x) const override {
    return all_reduce(x, distributed::ReduceOp::Mean);
  }

  int highest(int number) const override {
    return all_reduce(taper::tensor({number}), distributed::ReduceOp::Max).item<int>();
  }

  taper::StateDict gather_weights() const override {
    taper::StateDict weights;
    for (const auto& [name, part] : model().state_dict()) {
      const taper::Tensor whole = distributed::full_tensor(part);
      if (own() == 0) weights[name] = whole;
    }
    return weights;
  }

  void save_checkpoint(const std::filesystem::path& path, const taper::nn::Module& module,
                       const taper::optim::Optimizer& optimizer,
                       const taper::Metadata& metadata) const override {
    distributed::save_sharded_checkpoint(path, module, optimizer, metadata);
  }

  taper::Metadata load_checkpoint(const std::filesystem::path& path,
                                  const taper::nn::Module& module,
                                  const taper::optim::Optimizer& optimizer) const override {
    return distributed::load_sharded_checkpoint(path, module, optimizer);
  }

 private:
  std::optional<distributed::DistributedDataParallel> replicated_;
  std::optional<distributed::FullySharded> sharded_;
};

}  // namespace

Ranks* taper_new_parallel_ranks(const taper::ExportedModule& model, bool shards) {
  return new ParallelRanks(model, shards);
}

}  // namespace cli
