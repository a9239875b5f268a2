#include "taper/optim/optimizer.h"

#include <limits>
#include <unordered_set>

#include "taper/autograd/history.h"
#include "taper/compiler/trace/assume.h"
#include "taper/core/base/fail.h"
#include "taper/core/tensor/grad_mode.h"
#include "taper/core/tensor/tensor_impl.h"
#include "taper/ops/creation/creation.h"
#include "taper/ops/dtypes/complex.h"
#include "taper/ops/pointwise/infix.h"
#include "taper/ops/pointwise/ternary.h"

namespace taper::optim {

using detail::fail;

Optimizer::Optimizer(std::string name) : name_(std::move(name)) {
  detail::refuse_while_tracing("constructing an optimizer");
}

void Optimizer::add_group(const Tensors& parameters, double lr,
                          const std::vector<std::string>& like_parameter, bool counts_steps) {
  expect_nonnegative("lr", lr);
  std::unordered_set<const void*> seen;
  for (const Entry& entry : entries_) seen.insert(entry.parameter.handle().get());

  for (const Tensor& parameter : parameters) {
    const size_t index = entries_.size();
    if (!parameter.defined()) fail<ValueError>("{}: parameter {} is undefined", name_, index);
    if (!parameter.is_leaf()) {
      fail<ValueError>(
          "{}: parameter {} has history, so it gets no gradient; optimize the leaf "
          "that it was computed from",
          name_, index);
    }
    if (!seen.insert(parameter.handle().get()).second) {
      fail<ValueError>("{}: parameter {} is listed twice, and would be updated twice", name_,
                       index);
    }
    const DefaultDevice device(parameter.device());
    Entry entry{.parameter = parameter, .group = groups_.size()};
    for (const std::string& name : like_parameter) entry.state[name] = zeros_like(parameter);
    if (counts_steps) entry.state["step"] = zeros({}, DType::Float64);
    entries_.push_back(std::move(entry));
  }
  const DefaultDevice device(parameters.empty() ? Device::Cpu : parameters.front().device());
  groups_.push_back({lr, scalar_tensor(lr, DType::Float64)});
}

void Optimizer::expect_parameters() const {
  if (entries_.empty()) fail<ValueError>("{}: there are no parameters to optimize", name_);
}

void Optimizer::expect_in_range(std::string_view hyperparameter, double value, double limit) const {
  if (!(value >= 0 && value < limit)) {
    fail<ValueError>("{}: {} is {}, but must be in [0, {})", name_, hyperparameter, value, limit);
  }
}

void Optimizer::expect_nonnegative(std::string_view hyperparameter, double value) const {
  expect_in_range(hyperparameter, value, std::numeric_limits<double>::infinity());
}

void Optimizer::expect_state_fits(size_t index) const {
  const Tensor& parameter = entries_[index].parameter;
  for (const auto& [name, state] : entries_[index].state) {
    if (state.device() != parameter.device()) {
      fail<DeviceError>(
          "{}: parameter {} has moved from {} to {}; construct the optimizer after moving the "
          "model",
          name_, index, state.device(), parameter.device());
    }
    if (name == "step") continue;
    if (state.dtype() != parameter.dtype() || state.sizes() != parameter.sizes()) {
      fail<ValueError>(
          "{}: parameter {} has changed from {} {} to {} {}; construct the optimizer "
          "after converting the model",
          name_, index, state.dtype(), to_string(state.sizes()), parameter.dtype(),
          to_string(parameter.sizes()));
    }
  }
}

void Optimizer::step() const {
  for (size_t index = 0; index < entries_.size(); ++index) expect_state_fits(index);
  const NoGrad no_grad;
  for (const Entry& entry : entries()) {
    if (entry.parameter.grad().defined()) advance(entry);
  }
}

void Optimizer::step_unless(const Tensor& skip) const {
  if (skip.numel() != 1) {
    fail<ShapeError>("{}: skip has sizes {}, but must have one element", name_, skip.sizes());
  }
  if (!detail::is_fake(skip) && skip.device() == Device::Cpu) {
    if (!skip.item<bool>()) step();
    return;
  }
  for (size_t index = 0; index < entries_.size(); ++index) expect_state_fits(index);
  const NoGrad no_grad;
  const Tensor is_skipped = skip.reshape({}) != 0;
  for (const Entry& entry : entries()) {
    if (!entry.parameter.grad().defined()) continue;
    advance(entry, is_skipped);
  }
}

void Optimizer::advance(const Entry& entry, Tensor skip) const {
  const Tensor grad = entry.parameter.grad();
  const auto count_and_update = [&](const Entry& target) {
    if (const auto step = target.state.find("step"); step != target.state.end())
      step->second.add_(1);
    if (!is_complex(grad.dtype())) return update(target, grad);
    // As in PyTorch, the two parts of a complex number are two parameters.
    Entry parts = target;
    parts.parameter = view_as_real(parts.parameter);
    for (auto& [name, state] : parts.state) {
      if (is_complex(state.dtype())) state = view_as_real(state);
    }
    update(parts, view_as_real(resolve_conj(grad)));
  };
  if (const Tensor has_grad = detail::grad_condition(entry.parameter); has_grad.defined())
    skip = skip.defined() ? skip | (has_grad == 0) : has_grad == 0;
  if (!skip.defined()) return count_and_update(entry);

  // These copies cost nothing in a functional graph.
  Entry trial{entry.parameter.clone(), entry.group};
  trial.parameter.set_grad(grad);
  for (const auto& [name, state] : entry.state) trial.state[name] = state.clone();
  count_and_update(trial);
  entry.parameter.copy_(where(skip, entry.parameter, trial.parameter));
  for (const auto& [name, state] : entry.state) state.copy_(where(skip, state, trial.state[name]));
}

Tensor Optimizer::with_weight_decay(const Tensor& grad, const Tensor& parameter,
                                    double weight_decay) {
  return weight_decay == 0 ? grad : add(grad, parameter, weight_decay);
}

Tensors Optimizer::parameters() const {
  Tensors all;
  for (const Entry& entry : entries()) all.push_back(entry.parameter);
  return all;
}

void Optimizer::zero_grad() const {
  for (const Entry& entry : entries()) entry.parameter.set_grad({});
}

const std::vector<Optimizer::Entry>& Optimizer::entries() const {
  detail::assume(watchable_, "an optimizer is the one that was traced");
  return entries_;
}

const Optimizer::Group& Optimizer::group_at(size_t group) const {
  entries();
  if (group >= groups_.size()) {
    fail<IndexError>("{}: there is no group {} among {}", name_, group, groups_.size());
  }
  return groups_[group];
}

void Optimizer::set_lr(double lr) const {
  for (size_t group = 0; group < groups_.size(); ++group) set_lr(group, lr);
}

void Optimizer::set_lr(size_t group, double lr) const {
  detail::refuse_while_tracing("setting a learning rate from a plain number");
  expect_nonnegative("lr", lr);
  group_at(group).lr.fill_(lr);
}

StateDict Optimizer::state_dict() const {
  StateDict state;
  for (size_t group = 0; group < groups_.size(); ++group) {
    state[fmt::format("param_groups.{}.lr", group)] = groups_[group].lr.detach();
  }
  for (size_t index = 0; index < entries().size(); ++index) {
    for (const auto& [name, tensor] : entries_[index].state) {
      state[fmt::format("state.{}.{}", index, name)] = tensor.detach();
    }
  }
  for (const auto& [name, tensor] : shared_state_) state["state." + name] = tensor.detach();
  return state;
}

void Optimizer::load_state_dict(const StateDict& state) const {
  detail::copy_state(state_dict(), state, "the state dict does not fit this " + name_);
}

}  // namespace taper::optim
