#include "taper/core/base/trace_context.h"

namespace taper::detail {

constinit thread_local TraceContext trace_context;

}  // namespace taper::detail
