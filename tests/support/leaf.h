#pragma once

#include "taper/taper.h"

namespace taper::test {

/// A float64 vector that requires a gradient.
inline Tensor leaf(const std::vector<Scalar>& values) {
  return tensor(values, DType::Float64).requires_grad_();
}

/// The same with normal random values.
inline Tensor random_leaf(const Shape& sizes) {
  return randn(sizes, DType::Float64).requires_grad_();
}

}  // namespace taper::test
