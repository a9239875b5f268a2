#pragma once

#include "taper/core/tensor/tensor.h"

namespace taper::detail {

/// How many elements of `sorted`, or of its matching row, lie below each value. With `right`,
/// equal ones count too.
Tensor insertion_points(const Tensor& sorted, const Tensor& values, bool right);

}  // namespace taper::detail
