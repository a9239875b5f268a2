#pragma once

#include <functional>

#include "taper/core/base/export.h"
#include "taper/core/tensor/tensor.h"

TAPER_API_BEGIN

namespace taper {

/// Activation checkpointing: calls `function`, but keeps only `inputs` for the backward pass, which
/// calls it again for the rest. Random operators draw the same values both times.
///
/// The function, and what it captures by reference, must live until then, and must do the same
/// thing again. Writes to captured tensors happen twice.
Tensors checkpoint(std::function<Tensors(const Tensors&)> function, const Tensors& inputs);
Tensor checkpoint(std::function<Tensor(const Tensor&)> function, const Tensor& input);

}  // namespace taper

TAPER_API_END
