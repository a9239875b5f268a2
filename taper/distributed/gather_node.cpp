#include "taper/distributed/gather_node.h"

#include "taper/autograd/conditional_gradient.h"
#include "taper/autograd/engine.h"
#include "taper/autograd/history.h"
#include "taper/core/tensor/grad_mode.h"
#include "taper/ops/ops.h"

namespace taper::detail {
namespace {

class GatherNode final : public ConditionalNode {
 public:
  explicit GatherNode(std::shared_ptr<const ShardedUnit> unit) : unit_(std::move(unit)) {}

  std::string_view name() const override { return "fully_shard"; }

  Gradients conditional_backward(const Gradients& grads, std::span<const bool> needed) override {
    Gradients shards{Results(inputs.size())};
    const auto scattered = unit_->scatter_gradients(grads, needed);
    for (size_t i = 0; i < scattered.size(); ++i) {
      const auto& [shard, is_present] = scattered[i];
      if (!shard.defined()) continue;
      if (is_fake(shard) && (pass_accumulates() || grads.values[i].defined())) {
        shards.values[i] = shard;
        shards.conditions.set(i, is_present);
      } else if (passes(is_present)) {
        shards.values[i] = shard;
      }
    }
    return shards;
  }

 private:
  /// Whether a shard goes on, if it can have no condition.
  static bool passes(const Tensor& is_present) {
    if (!is_present.defined()) return true;
    if (!is_fake(is_present)) return is_present.item<bool>();
    // Otherwise `grad` would give zeros for a parameter that no rank uses.
    check(item(is_present == 0).to_bool(),
          "fully_shard: another rank used a parameter that this one did not. Compiled code allows "
          "that only if backward() is inside the compiled function.");
    return false;
  }

  std::shared_ptr<const ShardedUnit> unit_;
};

}  // namespace

Tensors gather_with_history(const std::shared_ptr<const ShardedUnit>& unit, const Tensors& shards) {
  Tensors wholes;
  {
    const NoGrad no_grad;
    for (const Tensor& whole : unit->finish_gather(unit->start_gather(shards)))
      wholes.push_back(shallow_alias(whole));
  }
  const auto node = make_grad_node<GatherNode>(unit);
  for (size_t i = 0; i < shards.size(); ++i) {
    node->inputs.push_back(history(shards[i]));
    const Edge edge = add_result(node, type_of(wholes[i]));
    if (node->inputs.back()) set_history(wholes[i], edge);
  }
  return wholes;
}

}  // namespace taper::detail
