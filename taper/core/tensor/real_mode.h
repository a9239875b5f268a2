#pragma once

#include "taper/core/base/trace_context.h"
#include "taper/core/tensor/dispatch.h"
#include "taper/core/tensor/generator.h"

namespace taper::detail {

/// Leaves any trace until the end of the scope, so that the compiler can compute with real tensors.
/// No mode sees the operators, autograd is off, and random ones do not advance the generator.
class RealMode final : DrawSource {
 public:
  RealMode();

 private:
  Draw next(int64_t count) override;

  int64_t drawn_ = 0;
  ScopedValue<TraceContext> context_;
  ScopedValue<DispatchState> dispatch_;
};

}  // namespace taper::detail
