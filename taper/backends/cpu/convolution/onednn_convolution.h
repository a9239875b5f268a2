#pragma once

// Convolutions and their gradients by oneDNN, which has kernels for few channels.

#include "taper/backends/cpu/library.h"
#include "taper/ops/nn/convolution_primitives.h"

namespace taper::detail::cpu {

/// Does what `convolve_on_tiles` does, in float32.
void convolve_with_onednn(ConvolutionPart result, const ConvolutionSpec& convolution,
                          const RawTensor& input, const RawTensor& weight, const RawTensor& output,
                          int threads);

}  // namespace taper::detail::cpu
