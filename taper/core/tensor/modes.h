#pragma once

// PyTorch's TorchFunctionMode and TorchDispatchMode. Each intercepts every call on this thread
// until the end of a scope. See docs/subclasses.md.

#include <functional>
#include <memory>

#include "taper/core/base/export.h"
#include "taper/core/tensor/operator_call.h"

TAPER_API_BEGIN

namespace taper {

namespace detail {
class HandlerMode;
}

/// Returns the call's results, as `call.run()` does. It does not see the calls that it makes.
using CallHandler = std::function<Tensors(const OperatorCall& call)>;

/// Sees the calls that the user makes, above autograd and before any tensor's override. Modes nest,
/// and the innermost comes first. While one lives, compiled functions run eagerly.
class FunctionMode {
 public:
  explicit FunctionMode(CallHandler handler);
  FunctionMode(const FunctionMode&) = delete;
  FunctionMode& operator=(const FunctionMode&) = delete;
  ~FunctionMode();

 private:
  std::unique_ptr<detail::HandlerMode> mode_;
};

/// The same for primitives, below autograd and before any wrapper, so it sees backward passes too.
class DispatchMode {
 public:
  explicit DispatchMode(CallHandler handler);
  DispatchMode(const DispatchMode&) = delete;
  DispatchMode& operator=(const DispatchMode&) = delete;
  ~DispatchMode();

 private:
  std::unique_ptr<detail::HandlerMode> mode_;
};

}  // namespace taper

TAPER_API_END
