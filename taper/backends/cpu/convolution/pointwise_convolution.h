#pragma once

// A kernel of one tap multiplies each image, as a matrix of channels by pixels, where it lies. With
// few channels, the conversions to channels-last and back would take longer than that.

#include "taper/backends/cpu/convolution/indirection_table.h"

namespace taper::detail::cpu::convolution {

/// Computes the part `result`, or returns false for a call that is not of that kind.
bool try_pointwise(ConvolutionPart result, const ConvolutionSpec& convolution,
                   const RawTensor& input, const RawTensor& weight, const RawTensor& output);

}  // namespace taper::detail::cpu::convolution
