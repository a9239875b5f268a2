#pragma once

#include <memory>

#include "taper/graph/graph.h"
#include "taper/schedule/plan.h"
#include "taper/tensor/backend.h"

namespace taper::detail::cpu {

/// The plan that `default_backend().compile` would run.
schedule::Plan plan_for(const Graph& graph);

/// Like `default_backend().compile`, but the loop interpreter runs the kernels. This is the
/// reference for generated code.
std::unique_ptr<Executable> compile_interpreted(const Graph& graph);

}  // namespace taper::detail::cpu
