#pragma once

#include "taper/compiler/aot/shape_policy.h"
#include "taper/compiler/trace/trace.h"
#include "taper/runtime/guards.h"

namespace taper::detail {

/// The guards of a finished trace of `arguments`, under this thread's modes. Adds the objects that
/// they refer to to `environment`. `inputs_must_differ` if the program treats its inputs as tensors
/// and not only as values.
runtime::Guards build_guards(const Trace& trace, const DynamicSpec& spec,
                             const FlatValues& arguments, bool inputs_must_differ,
                             runtime::Environment& environment);

}  // namespace taper::detail
