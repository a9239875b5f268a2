#include "taper/autograd/conditional_gradient.h"

#include <optional>

#include "taper/autograd/history.h"
#include "taper/core/tensor/grad_mode.h"
#include "taper/ops/pointwise/infix.h"
#include "taper/ops/pointwise/ternary.h"

namespace taper::detail {
namespace {

class OrZerosNode final : public ConditionalNode {
 public:
  explicit OrZerosNode(Tensor condition) : condition_(std::move(condition)) {}

  std::string_view name() const override { return "a gradient that may not exist"; }

  Gradients conditional_backward(const Gradients& grads,
                                 std::span<const bool> /*needed*/) override {
    Gradients passed = grads;
    const Tensor given = grads.conditions[0];
    passed.conditions.set(0, given.defined() ? given & condition_ : condition_);
    return passed;
  }

 private:
  Tensor condition_;
};

}  // namespace

Gradients GradNode::conditional_backward(const Gradients& grads, std::span<const bool> needed) {
  if (grads.conditions.empty()) return {backward(grads.values, needed)};
  std::optional<Tensor> any;
  for (size_t i = 0; i < grads.values.size(); ++i) {
    if (grads.values[i].defined())
      any = any ? either_condition(*any, grads.conditions[i]) : grads.conditions[i];
  }
  const Tensor condition = any.value_or(Tensor());
  Results values = grads.values;
  for (size_t i = 0; i < values.size(); ++i) {
    if (values[i].defined() && !is_same_condition(grads.conditions[i], condition))
      values[i] = or_zeros(values[i], grads.conditions[i]);
  }
  Gradients gradients{backward(values, needed)};
  for (size_t i = 0; i < inputs.size(); ++i) gradients.conditions.set(i, condition);
  return gradients;
}

bool is_same_condition(const Tensor& a, const Tensor& b) { return a.handle() == b.handle(); }

Tensor either_condition(const Tensor& a, const Tensor& b) {
  if (!a.defined() || !b.defined()) return {};
  return is_same_condition(a, b) ? a : a | condition_on(a.device(), b);
}

Tensor condition_on(Device device, const Tensor& condition) {
  return condition.defined() && condition.device() != device ? condition.to(device) : condition;
}

Tensor or_zeros(Tensor grad, const Tensor& condition, double zero) {
  if (!condition.defined()) return grad;
  const NoGrad no_grad;
  Tensor masked = where(condition, grad, zero);
  if (const Edge edge = history(grad)) {
    const auto node = make_grad_node<OrZerosNode>(condition);
    node->inputs = {edge};
    set_history(masked, add_result(node, type_of(masked)));
  }
  return masked;
}

}  // namespace taper::detail
