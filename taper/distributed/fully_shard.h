#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "taper/core/base/export.h"
#include "taper/distributed/group.h"
#include "taper/nn/module.h"

namespace taper::detail {
struct ShardedModel;
class GatheringScope;
}  // namespace taper::detail

TAPER_API_BEGIN

namespace taper::distributed {

struct FullyShardOptions {
  Group group = Group::world();
  /// The paths of the submodules whose parameters are gathered together. By default these are the
  /// outermost ones with a number for a name, such as "blocks.0". All other parameters form one
  /// more unit, which stays gathered until the backward pass has used it.
  std::optional<std::vector<std::string>> units;
  /// What parameters are gathered and used in. Shards and their gradients keep their own dtype.
  std::optional<DType> dtype;
};

/// Calls a function with the whole parameters of a sharded module. A unit is gathered when an
/// operator first takes one of its parameters, and freed when the next is. The backward pass
/// gathers it again, and leaves in each `grad()` this rank's shard of the mean over the ranks.
///
///     const FullySharded sharded = fully_shard(model);
///     Tensor logits = sharded(model, tokens);
///     Tensor loss = sharded([&] { return model.loss(tokens, targets); });
class FullySharded {
 public:
  /// Floating tensors among the arguments are converted to the options' dtype.
  template <class Function, class... Args>
  auto operator()(Function&& function, Args&&... args) const {
    const std::shared_ptr<detail::GatheringScope> scope = enter();
    return std::invoke(std::forward<Function>(function), converted(std::forward<Args>(args))...);
  }

 private:
  friend FullySharded fully_shard(const nn::Module& module, const FullyShardOptions& options);

  explicit FullySharded(std::shared_ptr<const detail::ShardedModel> model)
      : model_(std::move(model)) {}

  std::shared_ptr<detail::GatheringScope> enter() const;
  Tensor convert(const Tensor& x) const;

  template <class T>
  decltype(auto) converted(T&& value) const {
    if constexpr (std::is_same_v<std::decay_t<T>, Tensor>) {
      return convert(value);
    } else if constexpr (std::is_same_v<std::decay_t<T>, Tensors>) {
      Tensors tensors = std::forward<T>(value);
      for (Tensor& x : tensors) x = convert(x);
      return tensors;
    } else {
      return std::forward<T>(value);
    }
  }

  std::shared_ptr<const detail::ShardedModel> model_;
};

/// Makes each parameter a DTensor of the first rank's values, sharded along its first dimension.
/// An optimizer that is constructed afterwards has its state sharded alike. Buffers are replicated.
[[nodiscard]] FullySharded fully_shard(const nn::Module& module,
                                       const FullyShardOptions& options = {});

}  // namespace taper::distributed

TAPER_API_END
