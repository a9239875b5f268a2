#pragma once

// Checks on the values of a tensor, which a compiled program makes when it runs.

#include "taper/core/tensor/tensor.h"

namespace taper::detail {

/// Chooses the message. A kernel reports only numbers, so there is no free text.
enum class Requirement : uint8_t {
  UnitInterval,
  NotNegative,
  Total,
  Probabilities,
  Weights,
  Deviations,
  FiniteRange,
  ObservationWeights,
  SegmentTotal,
  EnoughWeights,
  CoveringWindows,
};

/// Makes the call throw ValueError unless every element of `holds` is true.
void require(const Tensor& holds, Requirement requirement);

}  // namespace taper::detail
