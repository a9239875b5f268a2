#pragma once

#include <cstdint>
#include <memory>

#include "taper/core/base/export.h"
#include "taper/distributed/group.h"
#include "taper/nn/module.h"

TAPER_API_BEGIN

namespace taper::distributed {

/// Gives every rank the parameters and buffers of the group's first.
void replicate(const nn::Module& module, const Group& group = Group::world());

struct DataParallelOptions {
  Group group = Group::world();
  /// Gradients travel in buckets of about this size, each as soon as all of its own are there.
  int64_t bucket_bytes = int64_t{4} << 20;
};

/// Replicates a module. Then, for as long as this object lives, a backward pass that reaches the
/// module leaves in each parameter's `grad()` the mean over the ranks, in a compiled function too.
/// The module is called as before.
///
/// A parameter that only some ranks use counts as zeros on the others. One that no rank uses gets
/// no gradient.
class DistributedDataParallel {
  struct State;

 public:
  explicit DistributedDataParallel(const nn::Module& module,
                                   const DataParallelOptions& options = {});
  DistributedDataParallel(DistributedDataParallel&&) = default;
  DistributedDataParallel& operator=(DistributedDataParallel&&) = default;
  ~DistributedDataParallel() = default;

  /// Until the end of its scope, gradients only add up on their own rank. The first backward pass
  /// after it averages the totals.
  class NoSync {
   public:
    explicit NoSync(const DistributedDataParallel& parallel);
    NoSync(const NoSync&) = delete;
    NoSync& operator=(const NoSync&) = delete;
    ~NoSync();

   private:
    std::shared_ptr<State> state_;
    bool is_traced_;
  };

 private:
  std::shared_ptr<State> state_;
};

}  // namespace taper::distributed

TAPER_API_END
