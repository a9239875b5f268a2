#pragma once

// Functions that treat numbers as a discrete set. Operands broadcast and promote as in binary.h.

#include "taper/core/base/export.h"
#include "taper/core/tensor/tensor.h"

TAPER_API_BEGIN

namespace taper {

// The greatest common divisor and the least common multiple of integers.
Tensor gcd(const Tensor& a, const Tensor& b);
Tensor lcm(const Tensor& a, const Tensor& b);

/// The float next to `x` in the direction of `toward`.
Tensor nextafter(const Tensor& x, const Tensor& toward);

}  // namespace taper

TAPER_API_END
