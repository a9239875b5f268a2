#pragma once

#include <array>
#include <functional>

#include "taper/backends/cpu/library.h"
#include "taper/ops/nn/convolution_primitives.h"

namespace taper::detail::cpu {

struct Geometry {
  Shape input;
  Shape weight;
  Correlation correlation;
};

/// Fills one of the input, the weight and the output from the other two.
using CorrelationMethod = std::function<void(const std::array<RawTensor, 3>& parts, int threads)>;

/// Expects the exact result for small whole numbers, in both memory formats and on 1 and 3 threads.
void expect_exact(const Geometry& geometry, DType dtype, CorrelationPart result,
                  const CorrelationMethod& method);

inline constexpr std::array all_parts = {CorrelationPart::Input, CorrelationPart::Weight,
                                         CorrelationPart::Output};

}  // namespace taper::detail::cpu
