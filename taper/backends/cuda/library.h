#pragma once

#include "taper/runtime/library.h"

namespace taper::detail::cuda {

/// Null if the GPU has no routine for the operator. See launch.h for what a routine may do.
const Library* find_library(const Operator& op);

extern const Library attention_backward_library;
extern const Library attention_library;
extern const Library convolution_input_library;
extern const Library convolution_output_library;
extern const Library convolution_weight_library;
extern const Library find_true_library;
extern const Library matmul_library;
extern const Library search_library;
extern const Library sort_library;

}  // namespace taper::detail::cuda
