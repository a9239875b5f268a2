#pragma once

#include <memory>

#include "taper/runtime/backend.h"

namespace taper::detail::cuda {

std::unique_ptr<LoadedKernel> load_kernel_step(const runtime::KernelStep& step);

/// Has the driver translate, several at a time, the modules that a graph's kernels mostly use.
void preload_modules(const runtime::CompiledGraph& graph);

/// Whether CUDA_LAUNCH_BLOCKING asks that each kernel's errors be thrown by the call that ran it.
bool are_launches_blocking();

}  // namespace taper::detail::cuda
