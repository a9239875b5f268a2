#pragma once

#include <concepts>
#include <functional>
#include <initializer_list>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "taper/core/base/export.h"
#include "taper/nn/attribute.h"
#include "taper/nn/child.h"
#include "taper/nn/state_dict.h"

TAPER_API_BEGIN

namespace taper::detail {
/// Fixes one module in training or evaluation mode, so that asking for the other mode throws.
void fix_mode(nn::Module& module, bool training);
class Cloning;
}  // namespace taper::detail

namespace taper::nn {

/// Things with their dotted paths, in the order in which they were registered.
template <class T>
using Named = std::vector<std::pair<std::string, T>>;

/// A tree of named tensors. A subclass registers its parts, keeps the handles and defines
/// `operator()` with whatever signature it needs:
///
///     struct Mlp : nn::Module {
///       nn::Child<nn::Linear> up = register_module("up", nn::Linear(4, 16));
///       nn::Attribute gain = register_parameter("gain", ones({16}));
///
///       Tensor operator()(const Tensor& x) const { return relu(up(x)) * gain; }
///     };
///
/// Names may also be chosen at run time, on a plain Module too.
///
/// A compiled function follows the module: after `eval()`, or once a parameter or child is
/// replaced, the next call runs a program that fits. Such changes throw TraceError inside
/// `compile`, and must not overlap another thread's use of the module.
class Module {
 public:
  Module();
  /// A copy shares the parts that the module has so far, and its mode. `nn::clone` makes a module
  /// that shares nothing.
  Module(const Module&) = default;
  /// Handles to the module's parts stay valid.
  Module(Module&&) noexcept = default;
  Module& operator=(Module&&) = delete;
  virtual ~Module() = default;

  // Adding parts. A name is not empty and has no dot.

  /// Python's `setattr`: assigns to the attribute, creating it if need be. A new one that is given
  /// a plain tensor is neither a parameter nor a buffer.
  Attribute set(std::string_view name, const Parameter& parameter);
  Attribute set(std::string_view name, const Buffer& buffer);
  Attribute set(std::string_view name, const Tensor& tensor);

  // These throw if the name is taken.
  Attribute register_parameter(std::string_view name, const Tensor& tensor,
                               RequiresGrad requires_grad = RequiresGrad::Yes);
  Attribute register_buffer(std::string_view name, const Tensor& tensor,
                            Persistent persistent = Persistent::Yes);
  template <std::derived_from<Module> M>
  Child<M> register_module(std::string_view name, std::shared_ptr<M> module) {
    const detail::ModuleCopier copier = detail::copier_of(module.get());
    return add_child(name, std::move(module), copier).template as<M>();
  }
  template <std::derived_from<Module> M>
  Child<M> register_module(std::string_view name, M module) {
    return register_module(name, std::make_shared<M>(std::move(module)));
  }

  // Finding parts by a path such as "blocks.0.qkv". These throw if there is none.

  Attribute attribute(std::string_view path) const;
  template <class M = Module>
  Child<M> child(std::string_view path) const {
    return find_child(path).template as<M>();
  }

  // Listing the whole tree. What is tied or shared appears once, under its first name.

  Named<Tensor> named_parameters() const;
  Named<Tensor> named_buffers() const;
  Tensors parameters() const;
  Tensors buffers() const;
  /// The direct children only.
  Named<Child<Module>> named_children() const;

  /// The parameters and persistent buffers under each of their names. They are detached, and share
  /// the module's memory.
  StateDict state_dict() const;
  /// Copies the values in. They may lie under a prefix, as in a checkpoint, and a tied tensor needs
  /// only one of its names. Unless all names and sizes then agree, it throws and changes nothing.
  IncompatibleKeys load_state_dict(const StateDict& state, const LoadOptions& options = {}) const;

  // These apply to the whole tree.

  void train(bool training = true) const;
  void eval() const { train(false); }
  /// Converts floating parameters, their gradients and buffers. Parameters keep their identity.
  void to(DType dtype) const;
  /// Moves parameters, their gradients and buffers, in the same way.
  virtual void to(Device device) const;
  /// Makes every parameter's gradient undefined.
  void zero_grad() const;

  bool is_training() const { return training_.get(); }

 protected:
  /// Makes the program being traced depend on which names this module has.
  void depend_on_names() const { name_count_.get(); }
  /// Whether an attribute or a child has this name.
  bool has_part(std::string_view name) const;

 private:
  friend void detail::fix_mode(Module& module, bool training);
  friend void detail::replace_child(const detail::ChildSlot&, const detail::Place&,
                                    std::shared_ptr<Module>, detail::ModuleCopier);
  friend class detail::Cloning;

  using Role = Attribute::Role;
  using Visitor = std::function<void(const std::string& prefix, const Module& module)>;

  /// Applies `convert` to the parameters, their gradients and the buffers of the whole tree.
  void convert_tensors(const std::function<Tensor(const Tensor&)>& convert) const;

  template <class Value>
  Attribute assign(std::string_view name, const Value& value);
  Child<Module> add_child(std::string_view name, std::shared_ptr<Module> module,
                          detail::ModuleCopier copier);
  void expect_free(std::string_view name) const;
  void count_name() const;

  Child<Module> find_child(std::string_view path) const;
  const Module& owner_of(std::string_view path) const;

  /// Visits parents before their children, and a shared module under each of its paths.
  void visit(const Visitor& visitor) const;
  /// The attributes of the whole tree that have one of `roles` and hold a defined tensor.
  Named<Attribute> attributes(std::initializer_list<Role> roles) const;

  Named<Attribute> attributes_;
  Named<Child<Module>> children_;
  // Positions in the two lists.
  std::map<std::string, size_t, std::less<>> attribute_index_;
  std::map<std::string, size_t, std::less<>> child_index_;
  /// Names are never removed, so the number that were added identifies them.
  detail::Guarded<size_t> name_count_;
  detail::Guarded<bool> training_;
  bool is_mode_fixed_ = false;
  detail::Place place_;
  /// Known once the module has been registered as its own type.
  detail::ModuleCopier copier_ = nullptr;
};

/// A module from one tensor to one tensor, which a Sequential can hold.
class Layer : public Module {
 public:
  virtual Tensor operator()(const Tensor& x) const = 0;
};

}  // namespace taper::nn

TAPER_API_END
