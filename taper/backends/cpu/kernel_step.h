#pragma once

#include "taper/runtime/backend.h"

namespace taper::detail::cpu {

/// Shares a step's launches out among the threads.
std::unique_ptr<LoadedKernel> load_kernel_step(const runtime::KernelStep& step);

}  // namespace taper::detail::cpu
