#pragma once

#include "taper/core/tensor/tensor.h"

namespace taper::detail {

/// Multiplies each gradient by `inv_scale`, and sets `found_inf` to one if any is not finite.
void check_and_unscale_(const Tensors& grads, const Tensor& found_inf, const Tensor& inv_scale);

}  // namespace taper::detail
