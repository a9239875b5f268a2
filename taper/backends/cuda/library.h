#pragma once

#include "taper/runtime/library.h"

namespace taper::detail::cuda {

/// Null if the GPU has no routine for the operator. See launch.h for what a routine may do.
const Library* find_library(const Operator& op);

}  // namespace taper::detail::cuda
