#pragma once

#include <functional>
#include <vector>

#include "taper/core/tensor/dispatch.h"
#include "taper/core/tensor/operator.h"

namespace taper::test {

/// Lists every call that reaches the device, composites and the operators inside them alike.
class Recorder : public detail::Interceptor {
 public:
  struct Call {
    const detail::Operator* op;
    detail::ArgumentList arguments;
  };

  static std::vector<Call> calls_of(const std::function<void()>& function) {
    Recorder recorder;
    const detail::ModeScope scope(detail::Slot::Trace, recorder);
    function();
    return recorder.calls_;
  }

  bool keeps(const detail::Operator& op, detail::Arguments arguments) const override {
    calls_.push_back({&op, {arguments.begin(), arguments.end()}});
    return false;
  }

  detail::Results intercept(const detail::Operator& op, detail::Arguments arguments) override {
    keeps(op, arguments);
    return redispatch(detail::Slot::Trace, op, arguments);
  }

 private:
  mutable std::vector<Call> calls_;
};

}  // namespace taper::test
