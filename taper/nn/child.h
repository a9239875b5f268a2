#pragma once

#include <concepts>
#include <memory>
#include <string>
#include <type_traits>
#include <typeinfo>
#include <utility>

#include "taper/compiler/trace/modules.h"
#include "taper/core/base/export.h"
#include "taper/nn/guarded.h"
#include "taper/nn/place.h"

TAPER_API_BEGIN

namespace taper {
namespace detail {

using ChildSlot = Guarded<std::shared_ptr<nn::Module>>;

using ModuleCopier = std::shared_ptr<nn::Module> (*)(const nn::Module&);

/// The copy constructor of `module`, which `nn::clone` needs. Null if it has none, or is more than
/// an `M`.
template <class M>
ModuleCopier copier_of(const M* module) {
  if constexpr (std::is_copy_constructible_v<M>) {
    if (module != nullptr && typeid(*module) == typeid(M)) {
      return [](const nn::Module& source) -> std::shared_ptr<nn::Module> {
        return std::make_shared<M>(dynamic_cast<const M&>(source));
      };
    }
  }
  return nullptr;
}

/// Throws for a null module.
void replace_child(const ChildSlot& slot, const Place& place, std::shared_ptr<nn::Module> module,
                   ModuleCopier copier);
[[noreturn]] void wrong_child_type(const ChildSlot& slot, const std::type_info& expected);

}  // namespace detail

namespace nn {

/// A named place in a module that holds another module, seen as an `M`.
///
/// Like Attribute, it acts as a reference: a copy is the same place, and assigning puts another
/// module there. Using it throws if that module is not an `M`.
template <class M>
class Child {
 public:
  Child(const Child&) = default;
  template <std::derived_from<M> Derived>
  Child(const Child<Derived>& other) : slot_(other.slot_), place_(other.place_) {}
  ~Child() = default;

  /// The module, which may then be registered in a second place to share it.
  std::shared_ptr<M> shared() const { return {slot_.get(), operator->()}; }

  M& operator*() const { return *operator->(); }
  M* operator->() const {
    auto* module = dynamic_cast<M*>(slot_.get().get());
    if (module == nullptr) detail::wrong_child_type(slot_, typeid(M));
    return module;
  }

  template <class... Args>
  auto operator()(Args&&... args) const {
    // The call may replace this very child.
    const std::shared_ptr<M> module = shared();
    if (!detail::is_tracing()) return (*module)(std::forward<Args>(args)...);
    return detail::call_traced_module(module, place_.path(), std::forward<Args>(args)...);
  }

  const Child& operator=(std::shared_ptr<M> module) const { return replace(std::move(module)); }
  template <std::derived_from<M> Derived>
  const Child& operator=(std::shared_ptr<Derived> module) const {
    return replace(std::move(module));
  }
  template <std::derived_from<M> Derived>
  const Child& operator=(Derived module) const {
    return *this = std::make_shared<Derived>(std::move(module));
  }
  /// Shares the other place's module.
  const Child& operator=(const Child& other) const { return *this = other.shared(); }

 private:
  friend class Module;
  template <class>
  friend class Child;

  Child(const detail::ChildSlot& slot, const detail::Place& place) : slot_(slot), place_(place) {}
  /// The same place, seen as another type.
  template <class Other>
  Child<Other> as() const {
    return {slot_, place_};
  }

  template <class Derived>
  const Child& replace(std::shared_ptr<Derived> module) const {
    const detail::ModuleCopier copier = detail::copier_of(module.get());
    detail::replace_child(slot_, place_, std::move(module), copier);
    return *this;
  }

  detail::ChildSlot slot_;
  detail::Place place_;
};

}  // namespace nn
}  // namespace taper

TAPER_API_END
