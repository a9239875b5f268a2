#pragma once

// Both skip parameters without a gradient, and may be part of a compiled function.

#include "taper/core/base/export.h"
#include "taper/core/tensor/tensor.h"

TAPER_API_BEGIN

namespace taper::optim {

/// Scales the gradients so that their norm, taken as one vector, is at most `max_norm`. Returns the
/// norm that they had.
Tensor clip_grad_norm_(const Tensors& parameters, double max_norm, double norm_type = 2);

/// Clamps each element of the gradients to [-limit, limit].
void clip_grad_value_(const Tensors& parameters, double limit);

}  // namespace taper::optim

TAPER_API_END
