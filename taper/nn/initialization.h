#pragma once

// What the constructors of layers share: checks, and PyTorch's starting values for parameters.

#include <cmath>
#include <string_view>

#include "taper/core/base/fail.h"
#include "taper/ops/creation/creation.h"
#include "taper/ops/random/random.h"

namespace taper::detail {

inline void check_dropout(std::string_view layer, double p) {
  if (!(p >= 0 && p <= 1))
    fail<ValueError>("{}: the dropout probability {} is not in [0, 1]", layer, p);
}

/// Uniform within ±1 / sqrt(fan_in).
inline Tensor uniform_by_fan_in(const Shape& sizes, int64_t fan_in, DType dtype) {
  const double bound = fan_in > 0 ? 1 / std::sqrt(static_cast<double>(fan_in)) : 0;
  return uniform_(empty(sizes, dtype), -bound, bound);
}

/// Undefined unless it is wanted, as for a layer without a bias.
inline Tensor filled_if(bool is_wanted, const Shape& sizes, int value, DType dtype) {
  return is_wanted ? full(sizes, value, dtype) : Tensor();
}

}  // namespace taper::detail
