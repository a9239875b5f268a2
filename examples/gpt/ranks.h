#pragma once

#include <taper/distributed/distributed.h>

#include <optional>

#include "examples/gpt/model.h"
#include "examples/gpt/options.h"

namespace gpt {

/// The processes that train one model, each on its own rows of every batch. Without `--parallel`
/// there is one, and MPI never starts.
class Ranks {
 public:
  /// Construct the optimizer afterwards.
  Ranks(const Gpt& model, Parallel mode);

  int64_t own() const { return is_parallel_ ? taper::distributed::rank() : 0; }
  int64_t count() const { return is_parallel_ ? taper::distributed::world_size() : 1; }

  /// Fills the gradients for the whole batch from this rank's rows, and returns the whole loss.
  Tensor differentiate(const Tensor& tokens, const Tensor& targets) const;

  int highest(int number) const;

  void save(const std::filesystem::path& path, const taper::optim::Optimizer& optimizer,
            const taper::Metadata& metadata) const;
  taper::Metadata load(const std::filesystem::path& path,
                       const taper::optim::Optimizer& optimizer) const;

  /// Makes the model an ordinary one again, on every rank.
  void gather() const;

 private:
  const Gpt& model_;
  bool is_parallel_;
  std::optional<taper::distributed::DistributedDataParallel> replicated_;
  std::optional<taper::distributed::FullySharded> sharded_;
};

}  // namespace gpt
