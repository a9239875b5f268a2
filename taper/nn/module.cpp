#include "taper/nn/module.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "taper/core/base/fail.h"
#include "taper/nn/state_names.h"

namespace taper::nn {

using detail::fail;
using detail::refuse_while_tracing;

namespace {

Named<Tensor> distinct_tensors(const Named<Attribute>& attributes) {
  Named<Tensor> tensors;
  std::unordered_set<const void*> seen;
  for (const auto& [path, attribute] : attributes) {
    if (seen.insert(attribute->handle().get()).second) tensors.emplace_back(path, *attribute);
  }
  return tensors;
}

Tensors without_names(const Named<Tensor>& named) {
  Tensors tensors;
  tensors.reserve(named.size());
  for (const auto& [path, tensor] : named) tensors.push_back(tensor);
  return tensors;
}

std::string_view last_name(std::string_view path) { return path.substr(path.rfind('.') + 1); }

template <class Part, class Index>
const Part& look_up(const Named<Part>& parts, const Index& index, std::string_view path,
                    std::string_view kind) {
  const auto found = index.find(last_name(path));
  if (found != index.end()) return parts[found->second].second;
  std::vector<std::string_view> names;
  names.reserve(parts.size());
  for (const auto& [name, part] : parts) names.push_back(name);
  fail<ValueError>("the module has no {} {:?}; the names at that place are [{}]", kind, path,
                   fmt::join(names, ", "));
}

void convert_parameter(const Tensor& parameter,
                       const std::function<Tensor(const Tensor&)>& convert) {
  const Tensor old = parameter.detach();
  const Tensor data = convert(old);
  if (data.is_same(old)) return;
  const Tensor grad = parameter.grad().defined() ? convert(parameter.grad().detach()) : Tensor();
  parameter.set_grad({});
  parameter.set_data(data);
  parameter.set_grad(grad);
}

}  // namespace

Module::Module()
    : name_count_("the set of a module's parts", 0), training_("a module's training flag", true) {}

template <class Value>
Attribute Module::assign(std::string_view name, const Value& value) {
  if (const auto found = attribute_index_.find(name); found != attribute_index_.end()) {
    return attributes_[found->second].second = value;
  }
  expect_free(name);
  const Attribute attribute({name, place_});
  attribute = value;
  attribute_index_.emplace(name, attributes_.size());
  attributes_.emplace_back(name, attribute);
  count_name();
  return attribute;
}

Attribute Module::set(std::string_view name, const Parameter& parameter) {
  return assign(name, parameter);
}

Attribute Module::set(std::string_view name, const Buffer& buffer) { return assign(name, buffer); }

Attribute Module::set(std::string_view name, const Tensor& tensor) { return assign(name, tensor); }

Attribute Module::register_parameter(std::string_view name, const Tensor& tensor,
                                     RequiresGrad requires_grad) {
  expect_free(name);
  return set(name, Parameter(tensor, requires_grad));
}

Attribute Module::register_buffer(std::string_view name, const Tensor& tensor,
                                  Persistent persistent) {
  expect_free(name);
  return set(name, Buffer(tensor, persistent));
}

Child<Module> Module::add_child(std::string_view name, std::shared_ptr<Module> module,
                                detail::ModuleCopier copier) {
  expect_free(name);
  const Child<Module> child(detail::ChildSlot(fmt::format("the submodule \"{}\"", name), nullptr),
                            {name, place_});
  detail::replace_child(child.slot_, child.place_, std::move(module), copier);
  child_index_.emplace(name, children_.size());
  children_.emplace_back(name, child);
  count_name();
  return child;
}

void Module::expect_free(std::string_view name) const {
  refuse_while_tracing(fmt::format("adding {:?} to a module", name));
  if (name.empty() || name.find('.') != std::string_view::npos) {
    fail<ValueError>("{:?} cannot name a part of a module: a name is not empty and has no dot",
                     name);
  }
  if (has_part(name)) {
    fail<ValueError>("the module already has a part named {:?}; assign to it to replace it", name);
  }
}

bool Module::has_part(std::string_view name) const {
  depend_on_names();
  return attribute_index_.contains(name) || child_index_.contains(name);
}

void Module::count_name() const { name_count_.set(name_count_.get() + 1); }

Attribute Module::attribute(std::string_view path) const {
  const Module& owner = owner_of(path);
  return look_up(owner.attributes_, owner.attribute_index_, path, "attribute");
}

Child<Module> Module::find_child(std::string_view path) const {
  const Module& owner = owner_of(path);
  return look_up(owner.children_, owner.child_index_, path, "submodule");
}

const Module& Module::owner_of(std::string_view path) const {
  const Module* owner = this;
  for (size_t dot = path.find('.');; dot = path.find('.', dot + 1)) {
    owner->depend_on_names();
    if (dot == std::string_view::npos) return *owner;
    owner = &*look_up(owner->children_, owner->child_index_, path.substr(0, dot), "submodule");
  }
}

void Module::visit(const Visitor& visitor) const {
  struct Pending {
    std::string prefix;
    const Module* module;
    size_t depth;
  };
  std::vector<Pending> pending = {{"", this, 0}};
  std::vector<const Module*> ancestors;
  while (!pending.empty()) {
    const auto [prefix, module, depth] = std::move(pending.back());
    pending.pop_back();
    ancestors.resize(depth);
    if (std::find(ancestors.begin(), ancestors.end(), module) != ancestors.end()) {
      fail<ValueError>("the submodule {:?} contains itself", prefix.substr(0, prefix.size() - 1));
    }
    ancestors.push_back(module);
    module->depend_on_names();
    visitor(prefix, *module);
    for (auto child = module->children_.rbegin(); child != module->children_.rend(); ++child) {
      pending.push_back({prefix + child->first + '.', &*child->second, depth + 1});
    }
  }
}

Named<Attribute> Module::attributes(std::initializer_list<Role> roles) const {
  Named<Attribute> found;
  visit([&](const std::string& prefix, const Module& module) {
    for (const auto& [name, attribute] : module.attributes_) {
      const bool wanted = std::find(roles.begin(), roles.end(), attribute.role()) != roles.end();
      if (wanted && attribute->defined()) found.emplace_back(prefix + name, attribute);
    }
  });
  return found;
}

Named<Tensor> Module::named_parameters() const {
  return distinct_tensors(attributes({Role::Parameter}));
}

Named<Tensor> Module::named_buffers() const {
  return distinct_tensors(attributes({Role::PersistentBuffer, Role::TransientBuffer}));
}

Tensors Module::parameters() const { return without_names(named_parameters()); }

Tensors Module::buffers() const { return without_names(named_buffers()); }

Named<Child<Module>> Module::named_children() const {
  depend_on_names();
  return children_;
}

StateDict Module::state_dict() const {
  StateDict state;
  for (const auto& [path, attribute] : attributes({Role::Parameter, Role::PersistentBuffer})) {
    state.emplace(path, attribute->detach());
  }
  return state;
}

IncompatibleKeys Module::load_state_dict(const StateDict& state, const LoadOptions& options) const {
  Named<Tensor> own;
  for (const auto& [path, attribute] : attributes({Role::Parameter, Role::PersistentBuffer})) {
    own.emplace_back(path, attribute->detach());
  }
  return detail::load_matching_state(own, state, options);
}

void Module::train(bool training) const {
  refuse_while_tracing("switching a module between training and evaluation");
  visit([&](const std::string&, const Module& module) {
    if (!module.is_mode_fixed_ || module.is_training() == training) return;
    fail<ValueError>(
        "the model was exported in {} mode, which is fixed in its graph. Call model.{}() in "
        "PyTorch and export it again.",
        training ? "evaluation" : "training", training ? "train" : "eval");
  });
  visit([&](const std::string&, const Module& module) { module.training_.set(training); });
}

void Module::to(DType dtype) const {
  refuse_while_tracing("converting a module to another dtype");
  if (!is_floating(dtype)) {
    fail<DTypeError>("a module converts only to a floating dtype, not to {}", dtype);
  }
  convert_tensors([&](const Tensor& x) { return is_floating(x.dtype()) ? x.to(dtype) : x; });
}

void Module::to(Device device) const {
  refuse_while_tracing("moving a module to another device");
  convert_tensors([&](const Tensor& x) { return x.to(device); });
}

void Module::convert_tensors(const std::function<Tensor(const Tensor&)>& convert) const {
  for (const Tensor& parameter : parameters()) convert_parameter(parameter, convert);
  // A buffer is replaced, since it may be the caller's own tensor. Tied ones stay tied.
  std::unordered_map<std::shared_ptr<detail::TensorImpl>, Tensor> converted;
  for (const auto& [path, buffer] : attributes({Role::PersistentBuffer, Role::TransientBuffer})) {
    Tensor& replacement = converted[buffer->handle()];
    if (!replacement.defined()) replacement = convert(*buffer);
    if (!replacement.is_same(*buffer)) buffer = replacement;
  }
}

void Module::zero_grad() const {
  for (const Tensor& parameter : parameters()) parameter.set_grad({});
}

}  // namespace taper::nn

void taper::detail::fix_mode(nn::Module& module, bool training) {
  module.training_.set(training);
  module.is_mode_fixed_ = true;
}
