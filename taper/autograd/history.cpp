#include "taper/autograd/history.h"

#include <limits>

#include "taper/autograd/conditional_gradient.h"
#include "taper/core/base/fail.h"
#include "taper/core/symbolic/algebra.h"
#include "taper/core/tensor/grad_mode.h"
#include "taper/core/tensor/subclass_state.h"
#include "taper/ops/creation/creation.h"
#include "taper/ops/pointwise/binary.h"
#include "taper/ops/view/copy.h"
#include "taper/ops/view/strided.h"

namespace taper::detail {
namespace {

/// The history of a view whose base has changed since: only the two layouts relate them now.
class ViewOfBaseNode final : public GradNode {
 public:
  explicit ViewOfBaseNode(TensorType base) : base_(std::move(base)) {}

  std::string_view name() const override { return "as_strided"; }

  Results backward(const Results& grads, std::span<const bool> /*needed*/) override {
    return {gradient_between_layouts(grads[0], results[0].type, base_)};
  }

 private:
  TensorType base_;
};

/// The same for a view that a custom Function returned. Only a gradient would be wrong, so only a
/// backward pass fails, and the view can still be read, passed to compiled code or returned.
class StaleCustomViewNode final : public GradNode {
 public:
  std::string_view name() const override { return "a custom Function's view"; }

  Results backward(const Results& /*grads*/, std::span<const bool> /*needed*/) override {
    fail<AutogradError>(
        "a view returned by a custom Function was used after its base was modified in place, so "
        "its gradient would skip the Function's backward. clone() the Function's result.");
  }
};

/// The history of a base after a write to a view. Its inputs are the old base and the new values.
class WriteToViewNode final : public GradNode {
 public:
  explicit WriteToViewNode(TensorType view) : view_(std::move(view)) {}

  std::string_view name() const override { return "write to a view"; }

  Results backward(const Results& grads, std::span<const bool> needed) override {
    const TensorType& base = results[0].type;
    Results gradients(2);
    if (needed[0])
      gradients[0] = write_part(grads[0], base, view_, zeros(view_.sizes, view_.dtype));
    if (needed[1]) gradients[1] = gradient_between_layouts(grads[0], base, view_);
    return gradients;
  }

 private:
  TensorType view_;
};

/// Stands between a tensor and a history that it got with other sizes. As in PyTorch, its gradient
/// is summed to those if it can be.
class ResizedNode final : public GradNode {
 public:
  std::string_view name() const override { return "a change of sizes under NoGrad"; }

  Results backward(const Results& grads, std::span<const bool> /*needed*/) override {
    return grads;
  }
};

bool can_take_over(const Tensor& grad, const TensorType& type) {
  const TensorImpl& impl = grad.impl();
  const bool has_base = impl.base.defined();
  // The count is that of `grad` itself, as the proxy of a captured tensor has only one owner.
  const bool is_only_reference = grad.handle().use_count() == 1 &&
                                 impl.storage.use_count() == (has_base ? 2 : 1) &&
                                 (!has_base || impl.base.handle().use_count() == 1);
  return is_only_reference && inner_of(impl) == nullptr && !impl.storage->is_borrowed &&
         identical(impl.type.strides, type.strides) &&
         identical(impl.storage->bytes, grad.numel() * itemsize(type.dtype));
}

}  // namespace

Tensor& AutogradState::loaded_grad() {
  if (load_grad_) grad_ = std::exchange(load_grad_, nullptr)();
  return grad_;
}

Tensor AutogradState::grad() {
  const std::scoped_lock lock(grad_mutex_);
  return loaded_grad();
}

void AutogradState::set_grad(Tensor grad) {
  const std::scoped_lock lock(grad_mutex_);
  ++grad_changes;
  load_grad_ = nullptr;
  grad_condition = Tensor();
  std::swap(grad_, grad);
}

void AutogradState::set_grad_if(Tensor grad, const Tensor& condition) {
  if (!is_fake(condition)) return set_grad(condition.item<bool>() ? std::move(grad) : Tensor());
  set_grad(std::move(grad));
  grad_condition = condition;
}

void AutogradState::accumulate(Tensor grad, const TensorType& type, const Tensor& condition) {
  const std::scoped_lock lock(grad_mutex_);
  ++grad_changes;
  Tensor& total = loaded_grad();
  grad = or_zeros(std::move(grad), condition, total.defined() ? -0.0 : 0.0);
  grad_condition = total.defined() ? either_condition(grad_condition, condition) : condition;
  if (!total.defined()) {
    // Optimizers are fastest when a gradient is laid out like its parameter.
    const TensorType layout = type_like(type, type.dtype);
    const bool take = !is_grad_enabled() && can_take_over(grad, layout);
    total = take ? shallow_alias(grad) : convert(grad, layout.dtype, layout.strides);
  } else if (is_grad_enabled() || (inner_of(grad) != nullptr && inner_of(total) == nullptr)) {
    total = add(total, grad);
  } else {
    add_(total, grad);
  }
}

AutogradState* find_state(const Tensor& tensor) {
  return static_cast<AutogradState*>(tensor.impl().interceptor(Slot::Autograd).get());
}

std::shared_ptr<AutogradState> make_state(const Tensor& tensor) {
  std::shared_ptr<Interceptor>& state = tensor.impl().interceptor(Slot::Autograd);
  if (state == nullptr) state = std::make_shared<AutogradState>();
  return std::static_pointer_cast<AutogradState>(state);
}

Tensor grad_condition(const Tensor& tensor) {
  const AutogradState* state = find_state(tensor);
  return state != nullptr ? state->grad_condition : Tensor();
}

Edge history(const Tensor& tensor) {
  const TensorImpl& impl = tensor.impl();
  const AutogradState* state = find_state(tensor);
  const bool follows_base = impl.base.defined() && impl.view_origin != ViewOrigin::NoGrad;
  const AutogradState* base = follows_base ? find_state(impl.base) : nullptr;
  if (base == nullptr || base->epoch == (state != nullptr ? state->base_epoch : 0)) {
    return state != nullptr ? state->edge : Edge();
  }
  Edge edge;
  if (impl.view_origin == ViewOrigin::CustomFunction) {
    const auto node = make_grad_node<StaleCustomViewNode>();
    node->inputs = {base->edge, state != nullptr ? state->edge : Edge()};
    edge = add_result(node, impl.type);
  } else if (base->edge) {
    const auto node = make_grad_node<ViewOfBaseNode>(type_of(impl.base));
    node->inputs = {base->edge};
    edge = add_result(node, impl.type);
  }
  set_history(tensor, edge);
  find_state(tensor)->follows_base = true;
  return edge;
}

void set_history(const Tensor& tensor, Edge edge) {
  const std::shared_ptr<AutogradState> state = make_state(tensor);
  // A tensor that retains its gradient goes on doing so.
  if (edge && !state->is_leaf()) {
    std::weak_ptr<AutogradState>& receiver = state->edge.node->results[state->edge.result].receiver;
    if (receiver.lock() == state)
      edge.node->results[edge.result].receiver = std::exchange(receiver, {});
  }
  state->edge = std::move(edge);
  state->follows_base = false;
  ++state->epoch;
  if (const Tensor& base = tensor.impl().base; base.defined()) {
    const AutogradState* base_state = find_state(base);
    state->base_epoch = base_state != nullptr ? base_state->epoch : 0;
  }
}

void make_leaf(const Tensor& tensor, std::shared_ptr<LeafNode> node) {
  const std::shared_ptr<AutogradState> state = make_state(tensor);
  if (state->leaf == nullptr) {
    state->leaf = node != nullptr ? std::move(node) : make_grad_node<LeafNode>();
    state->leaf->results.push_back({type_of(tensor), {}, state});
  }
  // Its gradient now ends here, so its own views must not look past it.
  tensor.impl().forget_base();
  set_history(tensor, {state->leaf});
}

void renew_leaf(const Tensor& tensor) {
  AutogradState& state = *find_state(tensor);
  const std::shared_ptr<LeafNode> old = std::exchange(state.leaf, nullptr);
  const bool required_grad = static_cast<bool>(std::exchange(state.edge, {}));
  old->results[0].receiver.reset();
  make_leaf(tensor);
  state.leaf->results[0].hooks = old->results[0].hooks;
  if (!required_grad) set_history(tensor, {});
}

void retype(const Tensor& tensor) {
  AutogradState* state = find_state(tensor);
  if (state == nullptr || (!state->edge && state->leaf == nullptr)) return;
  ++state->epoch;
  const TensorImpl& impl = tensor.impl();
  if (impl.base.defined() && impl.view_origin == ViewOrigin::Operator) {
    state->base_epoch = std::numeric_limits<uint64_t>::max();
  } else if (state->is_leaf()) {
    TensorType& type = state->leaf->results[0].type;
    if (type.dtype != impl.type.dtype || type.sizes != impl.type.sizes) return renew_leaf(tensor);
    type = impl.type;
  } else if (state->edge.node->results[state->edge.result].type.sizes != impl.type.sizes) {
    const auto node = make_grad_node<ResizedNode>();
    node->inputs = {state->edge};
    set_history(tensor, add_result(node, impl.type));
  }
}

void check_writable(const Tensor& tensor) {
  const TensorImpl& impl = tensor.impl();
  const bool is_view = impl.base.defined();
  const AutogradState* root = find_state(is_view ? impl.base : tensor);
  if (is_view && impl.view_origin == ViewOrigin::CustomFunction) {
    fail<AutogradError>(
        "a view returned by a custom Function cannot be modified in place, since that would skip "
        "the Function's backward. clone() it first.");
  }
  if (is_view && impl.view_origin == ViewOrigin::NoGrad) {
    fail<AutogradError>(
        "a view made under NoGrad cannot be modified in place with gradients enabled. Make the "
        "view and the change in the same mode.");
  }
  if (root != nullptr && root->edge && root->is_leaf()) {
    fail<AutogradError>(
        "{} leaf that requires a gradient cannot be modified in place. Do it under NoGrad, or on "
        "a clone().",
        is_view ? "a view of a" : "a");
  }
}

void record_write(const Tensor& tensor, Edge edge) {
  const TensorImpl& impl = tensor.impl();
  const Tensor& root = impl.base.defined() ? impl.base : tensor;
  if (impl.base.defined()) {
    const auto node = make_grad_node<WriteToViewNode>(impl.type);
    node->inputs = {history(root), std::move(edge)};
    edge = add_result(node, type_of(root));
  }
  set_history(root, std::move(edge));
}

}  // namespace taper::detail
