#pragma once

#include <string_view>

#include "taper/core/tensor/tensor.h"

namespace taper::detail {

/// `scatter`, combining the values that meet by `kind`: "sum", "prod", "mean", "amax" or "amin".
Tensor scatter_reduce(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source,
                      std::string_view kind, bool include_self);

}  // namespace taper::detail
