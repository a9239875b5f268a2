#pragma once

// How modules tell a trace where it is. Call these only if `is_tracing()`.

#include <functional>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>

#include "taper/core/base/export.h"
#include "taper/core/tensor/tensor.h"

TAPER_API_BEGIN

namespace taper::fx {
struct Origin;
}

namespace taper::nn {
class Module;
}

namespace taper::detail {

using ModuleFunction = std::function<Tensors(const Tensors&)>;

void note_attribute(const Tensor& tensor, std::string path);

/// Until the end of the scope, new nodes have the module path `path`.
class ModuleCall {
 public:
  ModuleCall(const nn::Module& module, std::string path);
  ModuleCall(const ModuleCall&) = delete;
  ModuleCall& operator=(const ModuleCall&) = delete;
  ~ModuleCall();

  /// Whether the trace wants the call as one node.
  bool is_leaf() const;
  /// Records that node. `function` calls the module.
  Tensors record_leaf(const ModuleFunction& function, const Tensors& arguments) const;
  /// For a module that takes or returns something other than tensors.
  [[noreturn]] static void refuse_leaf();

 private:
  const nn::Module& module_;
  std::shared_ptr<const fx::Origin> outer_;
};

template <class M, class... Args>
auto call_traced_module(const std::shared_ptr<M>& module, std::string path, Args&&... args) {
  using Result = std::decay_t<std::invoke_result_t<M&, Args...>>;
  const ModuleCall call(*module, std::move(path));
  if (!call.is_leaf()) return (*module)(std::forward<Args>(args)...);
  if constexpr ((std::is_same_v<std::decay_t<Args>, Tensor> && ...) &&
                (std::is_same_v<Result, Tensor> || std::is_same_v<Result, Tensors>)) {
    const auto function = [module](Tensors operands) {
      return [&]<size_t... I>(std::index_sequence<I...>) {
        return Tensors{(*module)(static_cast<Args&&>(operands.at(I))...)};
      }(std::index_sequence_for<Args...>());
    };
    Tensors results = call.record_leaf(function, {args...});
    if constexpr (std::is_same_v<Result, Tensor>) {
      return Tensor(results.front());
    } else {
      return results;
    }
  } else {
    ModuleCall::refuse_leaf();
  }
}

}  // namespace taper::detail

TAPER_API_END
