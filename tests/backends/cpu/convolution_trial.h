#pragma once

#include <array>
#include <functional>

#include "taper/backends/cpu/library.h"
#include "taper/ops/nn/convolution_primitives.h"

namespace taper::detail::cpu {

struct Geometry {
  Shape input;
  Shape weight;
  ConvolutionSpec convolution;
};

/// Fills one of the input, the weight and the output from the other two.
using ConvolutionMethod = std::function<void(const std::array<RawTensor, 3>& parts, int threads)>;

/// Expects the exact result for small whole numbers, in both memory formats and on 1 and 3 threads.
void expect_exact(const Geometry& geometry, DType dtype, ConvolutionPart result,
                  const ConvolutionMethod& method);

inline constexpr std::array all_parts = {ConvolutionPart::Input, ConvolutionPart::Weight,
                                         ConvolutionPart::Output};

}  // namespace taper::detail::cpu
