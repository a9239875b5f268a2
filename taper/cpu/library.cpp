#include "taper/cpu/library.h"

#include <array>

namespace taper::detail::cpu {

const Library* find_library(const Operator& op) {
  static constexpr std::array libraries = {&matmul_library,
                                           &attention_library,
                                           &attention_backward_library,
                                           &correlation_input_library,
                                           &correlation_output_library,
                                           &correlation_weight_library};
  for (const Library* library : libraries) {
    if (&library->op() == &op) return library;
  }
  return nullptr;
}

}  // namespace taper::detail::cpu
