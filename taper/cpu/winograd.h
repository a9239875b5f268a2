#pragma once

// Winograd's 3 x 3 convolution, which makes 4 x 4 outputs with 36 multiplications instead of 144.
// It rounds more than a sum of products does, so only frozen weights take it.

#include "taper/cpu/library.h"
#include "taper/ops/correlation.h"

namespace taper::detail::cpu {

/// Computes the output as `correlate_on_tiles` does, or returns false: if the weight is not frozen,
/// if this way would not be faster, or if it meets an infinity or a NaN, which it would spread.
bool try_winograd(const Correlation& correlation, const RawTensor& input, const RawTensor& weight,
                  const RawTensor& output, int threads);

}  // namespace taper::detail::cpu
