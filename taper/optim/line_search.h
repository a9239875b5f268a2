#pragma once

// The line search of Nocedal and Wright's "Numerical Optimization", algorithms 3.5 and 3.6, with
// the constants that PyTorch gives it.

#include <cstdint>
#include <functional>

#include "taper/core/tensor/tensor.h"

namespace taper::detail {

/// The loss at some distance along a line.
struct LinePoint {
  double step = 0;
  double loss = 0;
  /// The derivative along the line.
  double slope = 0;
  Tensor grad;
};

struct LineSearchLimits {
  /// The most evaluations after the first.
  int64_t evaluations;
  /// It stops once the answer is known to within this.
  double resolution;
};

/// A point that meets the strong Wolfe conditions, or else the best that the limits allow.
LinePoint strong_wolfe_search(const std::function<LinePoint(double step)>& evaluate,
                              const LinePoint& origin, double first_step,
                              const LineSearchLimits& limits);

}  // namespace taper::detail
