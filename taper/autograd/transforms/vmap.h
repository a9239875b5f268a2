#pragma once

// Runs a function of one sample on a whole batch at once. See docs/transforms.md.

#include <cstdint>
#include <functional>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

#include "taper/core/base/export.h"
#include "taper/core/tensor/tensor.h"

TAPER_API_BEGIN

namespace taper {

/// What a random operator does inside `vmap`.
enum class Randomness : uint8_t {
  Error,      // It throws.
  Same,       // All samples get the same numbers.
  Different,  // Each sample gets its own.
};

struct VmapOptions {
  /// For each argument, the dimension that holds the samples, or `std::nullopt` if all samples
  /// share the argument. One entry serves all arguments, and a list of tensors counts as one
  /// argument.
  std::vector<std::optional<int64_t>> in_dims = {0};
  /// For each result, where the samples go. One entry serves all results.
  std::vector<int64_t> out_dims = {0};
  Randomness randomness = Randomness::Error;
};

namespace detail {

/// Each argument is a list of tensors.
using ListFunction = std::function<Tensors(const std::vector<Tensors>&)>;

Tensors run_vmap(const ListFunction& function, std::vector<Tensors> arguments,
                 const VmapOptions& options);

/// Tensors for a list, and Tensor for whatever converts to one.
template <class T>
using TensorOrList = std::conditional_t<std::is_same_v<std::decay_t<T>, Tensors>, Tensors, Tensor>;

inline Tensors as_list(const Tensor& tensor) { return {tensor}; }
inline Tensors as_list(Tensors tensors) { return tensors; }

template <class T>
TensorOrList<T> from_list(const Tensors& tensors) {
  if constexpr (std::is_same_v<TensorOrList<T>, Tensors>) {
    return tensors;
  } else {
    return tensors.front();
  }
}

template <class... Parameters, class Callable, size_t... I>
auto call_with_lists(const Callable& function, const std::vector<Tensors>& lists,
                     std::index_sequence<I...> /*positions*/) {
  return function(from_list<Parameters>(lists[I])...);
}

}  // namespace detail

/// A function that gives what a loop over the samples and `stack` would. Each argument, and the
/// result, is a Tensor or Tensors. Whatever `function` captures is shared by all samples.
template <class Callable>
auto vmap(Callable function, VmapOptions options = {}) {
  return [function = std::move(function),
          options = std::move(options)]<class... Parameters>(const Parameters&... arguments) {
    using Result = std::invoke_result_t<const Callable&, detail::TensorOrList<Parameters>...>;
    const auto on_lists = [&](const std::vector<Tensors>& lists) {
      return detail::as_list(detail::call_with_lists<Parameters...>(
          function, lists, std::index_sequence_for<Parameters...>()));
    };
    return detail::from_list<Result>(
        detail::run_vmap(on_lists, {detail::as_list(arguments)...}, options));
  };
}

}  // namespace taper

TAPER_API_END
