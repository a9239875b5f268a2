#pragma once

// Weight-only quantization. See docs/subclasses.md.

#include "taper/core/base/export.h"
#include "taper/core/tensor/subclass.h"

TAPER_API_BEGIN

namespace taper {

/// A tensor with the dtype and sizes of the floating `weight`, which is kept as int8 values and one
/// scale for each `weight[i]`. Views and conversions stay quantized, any other operator computes
/// with the values that it stands for, and only loading a state dict can write to it. It has no
/// history.
Tensor quantize_int8(const Tensor& weight);

/// The plain values that `x` stands for. Throws ValueError unless it came from `quantize_int8`.
Tensor dequantize_int8(const Tensor& x);

namespace detail {
const std::shared_ptr<const WrapperSubclass>& int8_subclass();
}

}  // namespace taper

TAPER_API_END
