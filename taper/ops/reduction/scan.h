#pragma once

// Running sums and products along a dimension. Integers and bools give int64, unless a `dtype`
// converts the input first.

#include <optional>

#include "taper/core/base/export.h"
#include "taper/core/tensor/tensor.h"

TAPER_API_BEGIN

namespace taper {

Tensor cumsum(const Tensor& x, int64_t dim, std::optional<DType> dtype = {});
Tensor cumprod(const Tensor& x, int64_t dim, std::optional<DType> dtype = {});

const Tensor& cumsum_(const Tensor& x, int64_t dim);
const Tensor& cumprod_(const Tensor& x, int64_t dim);

}  // namespace taper

TAPER_API_END
