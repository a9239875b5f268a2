#include "taper/distributed/gather_node.h"

#include "taper/autograd/engine.h"
#include "taper/autograd/history.h"
#include "taper/core/tensor/grad_mode.h"
#include "taper/distributed/presence.h"
#include "taper/ops/ops.h"

namespace taper::detail {
namespace {

class GatherNode final : public GradNode {
 public:
  explicit GatherNode(std::shared_ptr<const ShardedUnit> unit) : unit_(std::move(unit)) {}

  std::string_view name() const override { return "fully_shard"; }

  Results backward(const Results& grads, std::span<const bool> needed) override {
    Results shards;
    for (const auto& [shard, is_present] : unit_->scatter_gradients(grads, needed))
      shards.push_back(shard.defined() && passes(shards.size(), shard, is_present) ? shard
                                                                                   : Tensor());
    return shards;
  }

 private:
  /// Whether the shard of a gradient goes on.
  bool passes(size_t position, const Tensor& shard, const Tensor& is_present) const {
    if (is_fake(shard) && pass_accumulates()) {
      expect_gradient_if(unit_->parameters[position], is_present);
      return true;
    }
    if (!is_present.defined()) return true;
    if (!is_fake(is_present)) return is_present.item<bool>();
    // Which gradients a compiled pass hands to its caller is fixed.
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
