#pragma once

#include <cstddef>

#include "taper/core/base/dtype.h"

namespace taper::detail::cuda {

/// Copies `count` contiguous matrices of `rows` by `columns` floats, and transposes each. They have
/// fewer than 2^31 elements in all.
void copy_transposed(std::byte* to, const std::byte* from, DType dtype, int64_t count, int64_t rows,
                     int64_t columns);

}  // namespace taper::detail::cuda
