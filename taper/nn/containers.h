#pragma once

#include <concepts>
#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "taper/core/base/export.h"
#include "taper/nn/module.h"

TAPER_API_BEGIN

namespace taper::nn {

/// Modules of one kind, named "0", "1" and so on.
template <class M, class Base = Module>
class ModuleList : public Base {
 public:
  /// Takes a module, or a shared pointer to one.
  template <class Item>
  auto append(Item item) {
    auto child = this->register_module(std::to_string(items_.size()), std::move(item));
    items_.emplace_back(child);
    return child;
  }

  size_t size() const { return items().size(); }
  Child<M> operator[](size_t index) const { return this->template child<M>(std::to_string(index)); }
  auto begin() const { return items().begin(); }
  auto end() const { return items().end(); }

 private:
  const std::vector<Child<M>>& items() const {
    this->depend_on_names();
    return items_;
  }

  std::vector<Child<M>> items_;
};

/// Modules of one kind, under names of the caller's choice. `named_children` lists them in order.
template <class M = Module>
class ModuleDict : public Module {
 public:
  /// Takes a module, or a shared pointer to one. Throws if the name is taken.
  template <class Item>
  Child<M> insert(std::string_view name, Item item) {
    return register_module(name, std::move(item));
  }

  size_t size() const { return named_children().size(); }
  bool contains(std::string_view name) const { return has_part(name); }
  Child<M> operator[](std::string_view name) const { return child<M>(name); }
};

/// Parameters, named "0", "1" and so on.
class ParameterList : public Module {
 public:
  ParameterList() = default;
  explicit ParameterList(const Tensors& tensors);

  Attribute append(const Tensor& tensor);

  size_t size() const { return items().size(); }
  Attribute operator[](size_t index) const { return attribute(std::to_string(index)); }
  auto begin() const { return items().begin(); }
  auto end() const { return items().end(); }

 private:
  const std::vector<Attribute>& items() const;

  std::vector<Attribute> items_;
};

/// Parameters under names of the caller's choice. `named_parameters` lists them in order.
class ParameterDict : public Module {
 public:
  /// Throws if the name is taken.
  Attribute insert(std::string_view name, const Tensor& tensor) {
    return register_parameter(name, tensor);
  }

  bool contains(std::string_view name) const { return has_part(name); }
  Attribute operator[](std::string_view name) const { return attribute(name); }
};

/// Feeds each layer's result to the next: `Sequential(Linear(4, 8), ReLU(), Linear(8, 1))`.
class Sequential : public ModuleList<Layer, Layer> {
 public:
  Sequential() = default;
  template <std::derived_from<Layer>... Layers>
  explicit Sequential(Layers... layers) {
    (append(std::move(layers)), ...);
  }

  Tensor operator()(const Tensor& x) const override;
};

/// A function without state, such as an activation, as a layer.
class Lambda : public Layer {
 public:
  explicit Lambda(std::function<Tensor(const Tensor&)> function);

  Tensor operator()(const Tensor& x) const override { return function_(x); }

 private:
  std::function<Tensor(const Tensor&)> function_;
};

}  // namespace taper::nn

TAPER_API_END
