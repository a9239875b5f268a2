#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "taper/compiler/graph/graph.h"
#include "taper/runtime/step_label.h"

namespace taper::detail::schedule {

/// For a kernel that computes `nodes`, which are of one graph, and stores a value of type `stored`.
StepLabel label_kernel(std::vector<const Node*> nodes, const TensorType& stored);
StepLabel label_call(const Node& node);

}  // namespace taper::detail::schedule
