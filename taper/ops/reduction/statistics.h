#pragma once

// Reductions of floating tensors, with `dims` and `keepdim` as in reduction.h.

#include <optional>

#include "taper/core/base/export.h"
#include "taper/core/tensor/tensor.h"

TAPER_API_BEGIN

namespace taper {

/// NaN over no elements. A `dtype` converts the input first.
Tensor mean(const Tensor& x, const Dims& dims = {}, KeepDim keepdim = KeepDim::No,
            std::optional<DType> dtype = {});
/// The sum of squared deviations from the mean, divided by the count less `correction`.
Tensor var(const Tensor& x, const Dims& dims = {}, const Scalar& correction = 1,
           KeepDim keepdim = KeepDim::No);
/// The root of `var`: PyTorch's `std`, a name that C++ has taken.
Tensor stddev(const Tensor& x, const Dims& dims = {}, const Scalar& correction = 1,
              KeepDim keepdim = KeepDim::No);
/// `sum(|x|^ord)^(1/ord)`. Order 0 counts nonzero elements, and the infinities pick extremes.
Tensor vector_norm(const Tensor& x, const Scalar& ord = 2, const Dims& dims = {},
                   KeepDim keepdim = KeepDim::No);
/// `log(sum(exp(x)))` without overflow. Turns integers into float32.
Tensor logsumexp(const Tensor& x, const Dims& dims = {}, KeepDim keepdim = KeepDim::No);

}  // namespace taper

TAPER_API_END
