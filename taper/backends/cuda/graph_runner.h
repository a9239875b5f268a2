#pragma once

#include <memory>

#include "taper/runtime/backend.h"

namespace taper::detail::cuda {

/// Runs each stretch of steps between calls on the host as one CUDA graph. Null if no stretch is
/// worth that.
std::unique_ptr<StepRunner> make_graph_runner(const runtime::CompiledGraph& graph);

}  // namespace taper::detail::cuda
