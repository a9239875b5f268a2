#include "taper/compiler/trace/functionalize.h"

#include <exception>
#include <unordered_map>

#include "taper/autograd/engine.h"
#include "taper/autograd/history.h"
#include "taper/compiler/trace/functional_view.h"
#include "taper/compiler/trace/functionalizer.h"
#include "taper/core/tensor/capture.h"
#include "taper/core/tensor/definition.h"
#include "taper/core/tensor/subclass_state.h"
#include "taper/ops/view/copy.h"
#include "taper/ops/view/mutation.h"
#include "taper/ops/view/views.h"

namespace taper {
namespace detail {
namespace {

/// Sits below a functionalizer, which never writes through the views that it passes down.
class ViewCopier final : public Interceptor {
 public:
  bool keeps(const Operator& op, Arguments arguments) const override {
    return device_keeps(op, arguments);
  }

  Results intercept(const Operator& op, Arguments arguments) override {
    return dispatch(op.form == Form::View && !op.addresses_storage ? copy_form_of(op) : op,
                    arguments);
  }
};

/// A tensor of any type on the storage of `tensor`, without base or history.
Tensor alias_with_type(Tensor tensor, const TensorType& type) {
  tensor = shallow_alias(tensor);
  if (identical(type_of(tensor), type)) return tensor;
  if (tensor.dtype() != type.dtype) tensor = view(as_strided(tensor, {0}, {1}, 0), type.dtype);
  return shallow_alias(as_strided(tensor, type.sizes, type.strides, type.offset));
}

/// One call. Tensors enter as wrappers and leave as the caller's kind again, each with the storage
/// and base of its counterpart. The two share their autograd state, so that has nothing to follow.
/// The operators that this takes run below autograd.
class CallBoundary {
 public:
  Tensor enter(const Tensor& tensor) {
    refuse_wrapper(tensor, "functionalized");
    const TensorImpl& outer = tensor.impl();
    if (const auto found = wrappers_.find(&outer); found != wrappers_.end()) return found->second;
    Tensor& root = roots_[outer.storage.get()];
    if (!root.defined()) {
      const TensorType layout = storage_layout(outer.type, outer.storage->bytes);
      // A copy, since the wrappers may be saved for backward and outlive later writes to the
      // original.
      root =
          functionalizer.wrap(clone(alias_with_type(tensor, layout)), layout, outer.storage->bytes);
      carriers_.emplace(root.impl().storage.get(), tensor);
      storages_.emplace_back(root, tensor);
    }
    Tensor wrapper = functionalizer.wrap_alias(root, outer.type);
    if (outer.base.defined()) wrapper.impl().base = enter(outer.base);
    share_autograd(tensor, wrapper);
    wrappers_.emplace(&outer, wrapper);
    counterparts_.emplace(&wrapper.impl(), std::pair(wrapper, tensor));
    arguments_.emplace_back(wrapper, tensor);
    return wrapper;
  }

  void write_back() {
    for (const auto& [root, outer] : storages_) {
      const FunctionalStorage& contents = *functionalizer.storage_of(root);
      const Storage& inner = *root.impl().storage;
      if (inner.bytes > outer.impl().storage->bytes) grow_storage(outer, inner.bytes);
      if (contents.writes != 0) {
        copy_(alias_with_type(outer, contents.layout), contents.value);
      } else if (inner.version != 0) {
        ++outer.impl().storage->version;
      }
    }
    for (const auto& [wrapper, outer] : arguments_) {
      const TensorType& type = type_of(wrapper);
      if (!identical(type, type_of(outer)))
        as_strided_(outer, type.sizes, type.strides, type.offset);
      if (outer.impl().base.defined() && !wrapper.impl().base.defined()) outer.impl().forget_base();
      share_autograd(wrapper, outer);
      let_grad_leave(find_state(outer));
    }
    for (const std::shared_ptr<AutogradState>& receiver : grad_receivers) {
      let_grad_leave(receiver.get());
      if (GradReceivers* enclosing = current_grad_receivers()) enclosing->push_back(receiver);
    }
  }

  Tensor leave(const Tensor& wrapper) {
    if (!wrapper.defined() || !functionalizer.owns(wrapper)) return wrapper;
    const TensorImpl& impl = wrapper.impl();
    if (const auto found = counterparts_.find(&impl); found != counterparts_.end())
      return found->second.second;
    Tensor& carrier = carriers_[impl.storage.get()];
    if (!carrier.defined()) {
      const FunctionalStorage& contents = *functionalizer.storage_of(wrapper);
      carrier = convert(contents.value, contents.layout.dtype, contents.layout.strides);
    }
    Tensor outer = alias_with_type(carrier, impl.type);
    if (impl.base.defined()) outer.impl().base = resolve(leave(impl.base));
    share_autograd(wrapper, outer);
    counterparts_.emplace(&impl, std::pair(wrapper, outer));
    let_grad_leave(find_state(outer));
    return outer;
  }

  Functionalizer functionalizer{0};
  GradReceivers grad_receivers;

 private:
  /// Writes only what differs, since threads may share an argument that none of them changes.
  static void share_autograd(const Tensor& from, const Tensor& to) {
    const auto assign = [](auto& target, const auto& value) {
      if (target != value) target = value;
    };
    assign(to.impl().view_origin, from.impl().view_origin);
    assign(to.impl().interceptor(Slot::Autograd), from.impl().interceptor(Slot::Autograd));
  }

  void let_grad_leave(AutogradState* state) {
    if (state == nullptr || state->grad_is_deferred()) return;
    if (const Tensor grad = state->grad(); grad.defined() && functionalizer.owns(grad))
      state->set_grad(leave(grad));
  }

  std::unordered_map<const TensorImpl*, Tensor> wrappers_;
  std::unordered_map<const Storage*, Tensor> roots_;
  std::unordered_map<const Storage*, Tensor> carriers_;
  // Pairs of a wrapper and the caller's tensor.
  std::unordered_map<const TensorImpl*, std::pair<Tensor, Tensor>> counterparts_;
  std::vector<std::pair<Tensor, Tensor>> arguments_;
  std::vector<std::pair<Tensor, Tensor>> storages_;
};

Tensors call_functionalized(const std::function<Tensors(const Tensors&)>& function, Remove remove,
                            Tensors tensors) {
  CallBoundary boundary;
  Slot& first_slot = dispatch_state().first_slot;
  {
    const ScopedValue below_autograd(first_slot, Slot::Functionalize);
    for (Tensor& tensor : tensors) tensor = tensor.defined() ? boundary.enter(tensor) : tensor;
  }
  std::exception_ptr error;
  try {
    const ScopedValue receivers(current_grad_receivers(), &boundary.grad_receivers);
    ViewCopier copier;
    std::optional<ModeScope> copy_views;
    if (remove == Remove::MutationAndViews) copy_views.emplace(Slot::Functionalize, copier);
    const ModeScope functionalize(Slot::Functionalize, boundary.functionalizer);
    tensors = function(tensors);
  } catch (...) {
    error = std::current_exception();
  }
  const ScopedValue below_autograd(first_slot, Slot::Functionalize);
  // Also after an error, since the arguments' histories already hold the writes before it.
  boundary.write_back();
  if (error) std::rethrow_exception(error);
  for (Tensor& tensor : tensors) tensor = boundary.leave(tensor);
  return tensors;
}

}  // namespace
}  // namespace detail

std::function<Tensors(const Tensors&)> functionalize(
    std::function<Tensors(const Tensors&)> function, Remove remove) {
  return [function = std::move(function), remove](const Tensors& inputs) {
    return detail::call_functionalized(function, remove, inputs);
  };
}

}  // namespace taper
