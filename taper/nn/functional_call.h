#pragma once

// Calls a module with other tensors in place of its own. See docs/transforms.md.

#include <concepts>
#include <functional>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "taper/core/base/export.h"
#include "taper/nn/module.h"

TAPER_API_BEGIN

namespace taper {
namespace detail {

/// Pairs of a module's tensor and what stands for it.
using Replacements = std::vector<std::pair<Tensor, Tensor>>;

Replacements replacements_for(const nn::Module& module, const Tensors& parameters);
Replacements replacements_for(const nn::Module& module, const nn::Named<Tensor>& tensors);

/// Runs `action` with the replacements, and makes them in the tensors that it returns too.
Tensors run_with_replacements(Replacements replacements, const std::function<Tensors()>& action);

template <class M, class... Arguments>
auto call_with_replacements(Replacements replacements, const M& module,
                            const Arguments&... arguments) {
  using Result = std::decay_t<decltype(module(arguments...))>;
  std::optional<Result> result;
  const Tensors tensors = run_with_replacements(std::move(replacements), [&] {
    const Result& given = result.emplace(module(arguments...));
    if constexpr (std::is_same_v<Result, Tensor> || std::is_same_v<Result, Tensors>) {
      return Tensors{given};
    } else {
      return Tensors();
    }
  });
  if constexpr (std::is_same_v<Result, Tensor>) result = tensors.front();
  if constexpr (std::is_same_v<Result, Tensors>) result = tensors;
  return *std::move(result);
}

}  // namespace detail

namespace func {

/// `module(arguments...)`, with `parameters` in place of `module.parameters()`. The module does not
/// change, so this works inside `compile` and on any thread.
template <std::derived_from<nn::Module> M, class... Arguments>
auto functional_call(const M& module, const Tensors& parameters, const Arguments&... arguments) {
  return detail::call_with_replacements(detail::replacements_for(module, parameters), module,
                                        arguments...);
}

/// The same for any of its parameters and buffers, by their paths. A tied tensor needs one name.
template <std::derived_from<nn::Module> M, class... Arguments>
auto functional_call(const M& module, const nn::Named<Tensor>& tensors,
                     const Arguments&... arguments) {
  return detail::call_with_replacements(detail::replacements_for(module, tensors), module,
                                        arguments...);
}

}  // namespace func
}  // namespace taper

TAPER_API_END
