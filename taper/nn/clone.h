#pragma once

#include <concepts>
#include <functional>
#include <optional>
#include <typeinfo>
#include <utility>

#include "taper/core/base/export.h"
#include "taper/nn/module.h"

TAPER_API_BEGIN

namespace taper {

namespace detail {

/// Calls `copy`, which copies `source`, and then gives that copy tensors and children of its own.
void clone_module(const nn::Module& source, const std::type_info& type,
                  const std::function<const nn::Module&()>& copy);

}  // namespace detail

namespace nn {

/// Python's `copy.deepcopy`: a module with the same values and mode, and with tensors and children
/// of its own. What is tied within the module is tied within the clone. Gradients and hooks stay
/// behind.
///
/// It uses each module's copy constructor, so what a member only points to is shared, and so is a
/// member that is a Tensor and not an Attribute.
template <std::derived_from<Module> M>
M clone(const M& module) {
  std::optional<M> copy;
  detail::clone_module(module, typeid(M), [&]() -> const Module& { return copy.emplace(module); });
  return std::move(*copy);
}

}  // namespace nn

}  // namespace taper

TAPER_API_END
