#include "taper/backends/cuda/library.h"

#include <array>

namespace taper::detail::cuda {

const Library* find_library(const Operator& op) {
  static constexpr std::array libraries = {&matmul_library,
                                           &attention_library,
                                           &attention_backward_library,
                                           &convolution_input_library,
                                           &convolution_output_library,
                                           &convolution_weight_library,
                                           &find_true_library,
                                           &search_library,
                                           &sort_library};
  return library_among(libraries, op);
}

}  // namespace taper::detail::cuda
