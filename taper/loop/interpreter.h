#pragma once

#include <span>

#include "taper/loop/kernel.h"
#include "taper/symbolic/evaluator.h"

namespace taper::detail::loop {

/// Runs a kernel one element at a time, on the calling thread. This defines what generated code
/// must compute, up to summation order and a few ulps in math functions.
Failure interpret(const Kernel& kernel, std::span<void* const> buffers,
                  std::span<const Word> parameters);

}  // namespace taper::detail::loop
