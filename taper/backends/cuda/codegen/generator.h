#pragma once

#include <span>
#include <vector>

#include "taper/runtime/backend.h"

namespace taper::detail::cuda {

/// Makes one kernel of each group, whose code is one image (see kernel_image.h). Give it all of a
/// plan's groups at once, as they compile in parallel.
std::vector<KernelCode> generate_kernels(const schedule::Plan& plan,
                                         std::span<const LaunchGroup> groups);

}  // namespace taper::detail::cuda
