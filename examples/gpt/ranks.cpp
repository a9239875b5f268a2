#include "examples/gpt/ranks.h"

namespace gpt {

namespace distributed = taper::distributed;

Ranks::Ranks(const Gpt& model, Parallel mode)
    : model_(model), is_parallel_(mode != Parallel::None) {
  if (mode == Parallel::Ddp) replicated_.emplace(model);
  if (mode == Parallel::Fsdp) sharded_ = distributed::fully_shard(model);
}

Tensor Ranks::differentiate(const Tensor& tokens, const Tensor& targets) const {
  const Tensor loss =
      sharded_ ? (*sharded_)(&Gpt::loss, model_, tokens, targets) : model_.loss(tokens, targets);
  loss.backward();
  return is_parallel_ ? all_reduce(loss.detach(), distributed::ReduceOp::Mean) : loss;
}

int Ranks::highest(int number) const {
  if (!is_parallel_) return number;
  return all_reduce(taper::tensor({number}), distributed::ReduceOp::Max).item<int>();
}

void Ranks::save(const std::filesystem::path& path, const taper::optim::Optimizer& optimizer,
                 const taper::Metadata& metadata) const {
  if (is_parallel_) {
    distributed::save_sharded_checkpoint(path, model_, optimizer, metadata);
  } else {
    taper::save_checkpoint(path, model_, optimizer, metadata);
  }
}

taper::Metadata Ranks::load(const std::filesystem::path& path,
                            const taper::optim::Optimizer& optimizer) const {
  return is_parallel_ ? distributed::load_sharded_checkpoint(path, model_, optimizer)
                      : taper::load_checkpoint(path, model_, optimizer);
}

void Ranks::gather() const {
  if (!sharded_) return;
  for (const Tensor& parameter : model_.parameters()) {
    parameter.set_grad({});
    parameter.set_data(distributed::full_tensor(parameter));
  }
}

}  // namespace gpt
