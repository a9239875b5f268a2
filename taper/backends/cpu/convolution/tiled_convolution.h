#pragma once

// Convolutions and their gradients as one product for each tap, on generated tiles. No window is
// copied, and padding costs no arithmetic.

#include "taper/backends/cpu/matmul/tiles.h"
#include "taper/ops/nn/convolution_primitives.h"

namespace taper::detail::cpu {

/// With fewer channels or filters in a group, most of a tile would idle.
inline constexpr int64_t fewest_tiled_channels = 16;

/// The gemm that compute a part.
constexpr Listed listed_for(ConvolutionPart result) {
  return result == ConvolutionPart::Weight ? Listed::Depth : Listed::Rows;
}

/// Computes the part that is the `result`. All have the dtype of the tiles, none is empty, and each
/// is contiguous or has its channels last.
void convolve_on_tiles(const Tiles& tiles, const IndirectGemm& gemm, ConvolutionPart result,
                       const ConvolutionSpec& convolution, const RawTensor& input,
                       const RawTensor& weight, const RawTensor& output, int threads);

}  // namespace taper::detail::cpu
