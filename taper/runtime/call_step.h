#pragma once

#include "taper/runtime/compiled_graph.h"
#include "taper/runtime/frame.h"

namespace taper::detail::runtime {

/// Runs a call of a graph on `device`: in `library`, or on the host if that is null.
void run_call(const CallStep& call, const Library* library, Device device, Frame& frame);

/// Runs an operator on the CPU, as host code or as an eager call. Operands and results in another
/// device's memory are copied across, which is counted and logged.
void call_on_host(const Operator& op, const RawTensors& operands, const RawTensors& results,
                  Arguments arguments, Device device);

/// How many calls of the process have been copied across like that.
int64_t host_fallback_count();

}  // namespace taper::detail::runtime
