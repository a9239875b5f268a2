// Tensor's methods that belong to autograd.

#include <atomic>

#include "taper/autograd/grad.h"
#include "taper/autograd/history.h"
#include "taper/autograd/transforms/level.h"
#include "taper/core/base/fail.h"
#include "taper/core/tensor/capture.h"
#include "taper/core/tensor/possible_aliases.h"

namespace taper {
namespace {

using detail::AutogradState;
using detail::fail;
using detail::find_state;
using detail::history;
using detail::PossibleAliases;

detail::Edge required_history(const Tensor& tensor, std::string_view method) {
  PossibleAliases::note_identity_use(tensor);
  detail::Edge edge = history(tensor);
  if (!edge) fail<AutogradError>("{}: the tensor does not require a gradient", method);
  return edge;
}

}  // namespace

bool Tensor::requires_grad() const { return static_cast<bool>(history(*this)); }

bool Tensor::is_leaf() const { return !history(*this) || find_state(*this)->is_leaf(); }

const Tensor& Tensor::requires_grad_(bool required) const {
  if (required == requires_grad()) return *this;
  PossibleAliases::note_identity_use(*this);
  if (!is_leaf())
    fail<AutogradError>("requires_grad_: only a leaf can stop requiring a gradient. Use detach().");
  if (!detail::is_differentiable(dtype())) {
    fail<DTypeError>("requires_grad_: only floating and complex tensors have gradients, not {}",
                     dtype());
  }
  if (required) {
    detail::retype(*this);
    detail::make_leaf(*this);
  } else {
    detail::set_history(*this, {});
  }
  return *this;
}

Tensor Tensor::grad() const {
  AutogradState* state = find_state(*this);
  return state != nullptr ? state->grad() : Tensor();
}

void Tensor::set_grad(const Tensor& grad) const {
  if (is_same(grad)) fail<ValueError>("set_grad: a tensor cannot be its own gradient");
  if (grad.defined() && (grad.dtype() != dtype() || grad.sizes() != sizes())) {
    fail<ShapeError>("set_grad: the tensor is {}{}, but the gradient is {}{}", dtype(), sizes(),
                     grad.dtype(), grad.sizes());
  }
  if (grad.defined() && grad.device() != device()) {
    fail<DeviceError>("set_grad: the tensor is on {}, but the gradient is on {}", device(),
                      grad.device());
  }
  detail::make_state(*this)->set_grad(grad);
}

void Tensor::retain_grad() const {
  const auto [node, result] = required_history(*this, "retain_grad");
  node->results[result].receiver = detail::make_state(*this);
}

HookHandle Tensor::register_hook(std::function<Tensor(const Tensor&)> hook) const {
  static std::atomic<uint64_t> last_id = 0;
  if (const auto* wrapper = detail::LevelWrapper::of(*this))
    fail<AutogradError>("register_hook: {} takes no hook. Use a custom Function.", wrapper->name());
  const detail::Edge edge = required_history(*this, "register_hook");
  const uint64_t id = ++last_id;
  edge.node->results[edge.result].hooks.emplace(id, std::move(hook));
  return {[id, result = edge.result, weak = std::weak_ptr(edge.node)] {
    if (const auto node = weak.lock()) node->results[result].hooks.erase(id);
  }};
}

void Tensor::backward(const Tensor& gradient, const BackwardOptions& options) const {
  taper::backward({*this}, {gradient}, options);
}

const Tensor& Tensor::detach_() const {
  PossibleAliases::note_identity_use(*this);
  if (impl().base.defined())
    fail<AutogradError>("detach_: a view cannot be detached in place. Use detach().");
  if (detail::LevelWrapper::of(*this) != nullptr) {
    // The tensor inside has a history too.
    constexpr detail::Slot slot = detail::Slot::Subclass;
    impl().interceptor(slot) = detach().impl().interceptor(slot);
  }
  detail::set_history(*this, {});
  return *this;
}

void Tensor::set_data(const Tensor& source) const {
  if (detail::Capture::current() != nullptr) {
    fail<TraceError>("set_data: a compiled function cannot give a tensor other memory. Use copy_.");
  }
  if (!is_leaf()) fail<AutogradError>("set_data: the tensor is not a leaf");
  if (requires_grad() && !detail::is_differentiable(source.dtype())) {
    fail<DTypeError>("set_data: a tensor that requires a gradient cannot hold {}", source.dtype());
  }
  impl().type = source.impl().type;
  impl().storage = source.impl().storage;
  for (const detail::Slot slot : {detail::Slot::Override, detail::Slot::Subclass})
    impl().interceptor(slot) = source.impl().interceptor(slot);
  impl().forget_base();
  detail::retype(*this);
}

}  // namespace taper
