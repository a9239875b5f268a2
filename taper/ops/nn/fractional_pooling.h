#pragma once

// Max pooling to `output_size`, with windows at pseudo-random steps. The lists are as in pooling.h.
// `random_samples` is [batch, channels, spatial dimensions] of fractions, and is drawn if left out.

#include "taper/core/base/export.h"
#include "taper/core/tensor/tensor.h"

TAPER_API_BEGIN

namespace taper {

Tensor fractional_max_pool2d(const Tensor& x, const Dims& kernel_size, const Dims& output_size,
                             const Tensor& random_samples = {});
Tensor fractional_max_pool3d(const Tensor& x, const Dims& kernel_size, const Dims& output_size,
                             const Tensor& random_samples = {});

}  // namespace taper

TAPER_API_END
