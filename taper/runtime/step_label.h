#pragma once

#include <string>
#include <vector>

#include "taper/core/tensor/tensor_type.h"

namespace taper::detail {

/// What a step of a plan is called in logs, profiles and reports.
struct StepLabel {
  bool is_call = false;
  /// Those that it computes, without views and repeats, in the graph's order.
  std::vector<std::string> operators;
  /// A call's operands, or the largest value that a kernel's loops run over.
  std::vector<TensorType> types;
  /// The paths of the modules that its nodes were traced in, without repeats.
  std::vector<std::string> modules;
};

/// As in "mul, add".
std::string name_of(const StepLabel& label);
/// As in "float32[8, 4], [4, 2]".
std::string sizes_of(const StepLabel& label);

}  // namespace taper::detail
