#include "taper/core/tensor/real_mode.h"

namespace taper::detail {

RealMode::RealMode()
    : context_(trace_context, {.draws = this, .watching = trace_context.watching}),
      dispatch_(dispatch_state(), {.grad_enabled = false}) {}

Draw RealMode::next(int64_t count) { return {0, std::exchange(drawn_, drawn_ + count)}; }

}  // namespace taper::detail
