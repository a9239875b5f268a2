#include "taper/runtime/step_label.h"

#include <fmt/ranges.h>

namespace taper::detail {

std::string name_of(const StepLabel& label) {
  return fmt::to_string(fmt::join(label.operators, ", "));
}

std::string sizes_of(const StepLabel& label) {
  std::vector<std::string> texts;
  for (size_t i = 0; i < label.types.size(); ++i) {
    const TensorType& type = label.types[i];
    const bool is_repeat = i > 0 && type.dtype == label.types[i - 1].dtype;
    texts.push_back(fmt::format("{}{}", is_repeat ? "" : taper::to_string(type.dtype),
                                taper::to_string(type.sizes)));
  }
  return fmt::to_string(fmt::join(texts, ", "));
}

}  // namespace taper::detail
