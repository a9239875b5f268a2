#pragma once

#include <functional>
#include <map>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "taper/compiler/fx/graph.h"
#include "taper/compiler/trace/dim.h"
#include "taper/core/base/export.h"

TAPER_API_BEGIN

namespace taper::nn {
class Module;
}

namespace taper::fx {

struct TraceOptions {
  /// What to call the inputs, instead of "input", "input_1" and so on.
  std::vector<std::string> names;
  /// For each input, which of its leading dimensions are symbolic.
  std::vector<std::vector<Dim>> shapes;

  /// Composite operators that stay one node, by the names that `overloads` takes.
  std::vector<std::string> keep;
  /// Functions to trace in place of operators. Each is given one argument per parameter.
  std::map<std::string, Function> decompositions;
  /// Which submodules stay one node that calls them.
  std::function<bool(const nn::Module& module, const std::string& path)> is_leaf;
  /// Called as each node is recorded, while the traced code is still at that point.
  std::function<void(const Schema& op, Tags& tags)> on_node;

  /// A leaf or wrapped function that reads its tensors' values has no shape rule. With this, its
  /// result types are found by really running it on zeros.
  bool fall_back_to_real = false;
};

}  // namespace taper::fx

namespace taper::detail {

fx::Graph trace_tensor_function(const fx::TensorFunction& function, const Tensors& examples,
                                const fx::TraceOptions& options);
[[noreturn]] void fail_example_count(size_t count);

/// Calls `function` with all of `tensors`, as a list or one by one.
template <class Function, class... Taken>
Tensors call_with_tensors(Function& function, const Tensors& tensors, const Taken&... taken) {
  constexpr size_t count = sizeof...(Taken);
  constexpr size_t most = 16;
  if constexpr (count == 0 && std::is_invocable_v<Function&, const Tensors&>) {
    const auto on_list = [&] { return function(tensors); };
    return call_with_tensors(on_list, {});
  } else {
    if constexpr (std::is_invocable_v<Function&, const Taken&...>) {
      if (count == tensors.size()) {
        if constexpr (std::is_void_v<std::invoke_result_t<Function&, const Taken&...>>) {
          function(taken...);
          return {};
        } else {
          return Tensors{function(taken...)};
        }
      }
    }
    constexpr bool takes_more = !std::is_invocable_v<Function&, const Taken&...> ||
                                std::is_invocable_v<Function&, const Taken&..., const Tensor&>;
    if constexpr (takes_more && count < most) {
      if (count < tensors.size())
        return call_with_tensors(function, tensors, taken..., tensors[count]);
    }
    fail_example_count(tensors.size());
  }
}

}  // namespace taper::detail

namespace taper::fx {

/// Records a function or module as `compile` would, without computing or changing anything. It
/// takes Tensors or one Tensor per example, and returns Tensors, a Tensor or nothing. Of the
/// examples, only the types and `requires_grad` count. Captured tensors become attributes.
template <class Callable>
Graph trace(Callable&& function, const Tensors& examples, const TraceOptions& options = {}) {
  return detail::trace_tensor_function(
      [&](const Tensors& inputs) { return detail::call_with_tensors(function, inputs); }, examples,
      options);
}

/// A tensor without elements in memory, as an example for `trace`.
Tensor fake(const Shape& sizes, DType dtype = DType::Float32);
/// The same with the dtype, sizes, strides and device of `tensor`, of which nothing is computed.
Tensor fake_like(const Tensor& tensor);

/// A function that `trace` records as one node, which calls `function`. It returns tensors and
/// leaves its arguments as they are.
Function wrap(const std::string& name, Function function);

}  // namespace taper::fx

TAPER_API_END
