#pragma once

// Convolutions and their gradients as an indirect GEMM on generated tiles, with one matmul for each
// position in the kernel. No window is copied, and padding costs no arithmetic.

#include "taper/backends/cpu/matmul/tiles.h"
#include "taper/ops/nn/convolution_primitives.h"

namespace taper::detail::cpu {

/// With fewer channels or filters in a group, most of a tile would idle.
inline constexpr int64_t fewest_tiled_channels = 16;

/// The kind of IndirectGemm that computes a part.
constexpr Listed listed_for(ConvolutionPart result) {
  return result == ConvolutionPart::Weight ? Listed::Depth : Listed::Rows;
}

/// Computes the part that is the `result`. All have the dtype of the tiles, none is empty, and each
/// is contiguous or has its channels last.
void convolve_on_tiles(const Tiles& tiles, const IndirectGemm& gemm, ConvolutionPart result,
                       const ConvolutionSpec& convolution, const RawTensor& input,
                       const RawTensor& weight, const RawTensor& output, int threads);

}  // namespace taper::detail::cpu
