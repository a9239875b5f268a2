#pragma once

// Reductions over `dims`, or over all dimensions if the list is empty. KeepDim::Yes leaves each
// reduced dimension with size 1. A `dtype` converts the input first.

#include <optional>

#include "taper/core/base/export.h"
#include "taper/core/tensor/tensor.h"

TAPER_API_BEGIN

namespace taper {

// Integers and bools are summed and multiplied as int64.
Tensor sum(const Tensor& x, const Dims& dims = {}, KeepDim keepdim = KeepDim::No,
           std::optional<DType> dtype = {});
Tensor prod(const Tensor& x, std::optional<int64_t> dim = {}, KeepDim keepdim = KeepDim::No,
            std::optional<DType> dtype = {});

/// Whether some element is nonzero.
Tensor any(const Tensor& x, const Dims& dims = {}, KeepDim keepdim = KeepDim::No);
/// Whether every element is nonzero.
Tensor all(const Tensor& x, const Dims& dims = {}, KeepDim keepdim = KeepDim::No);

// NaN counts as the extreme of both kinds, and an empty dimension has none.

/// Equal extremes share the gradient.
Tensor amax(const Tensor& x, const Dims& dims = {}, KeepDim keepdim = KeepDim::No);
Tensor amin(const Tensor& x, const Dims& dims = {}, KeepDim keepdim = KeepDim::No);
Tensor max(const Tensor& x);
Tensor min(const Tensor& x);

struct ValuesAndIndices {
  Tensor values;
  Tensor indices;
};

/// The first of equal extremes gives the index and takes the gradient.
ValuesAndIndices max(const Tensor& x, int64_t dim, KeepDim keepdim = KeepDim::No);
ValuesAndIndices min(const Tensor& x, int64_t dim, KeepDim keepdim = KeepDim::No);
/// Without `dim`, the index counts all elements in row-major order.
Tensor argmax(const Tensor& x, std::optional<int64_t> dim = {}, KeepDim keepdim = KeepDim::No);
Tensor argmin(const Tensor& x, std::optional<int64_t> dim = {}, KeepDim keepdim = KeepDim::No);

}  // namespace taper

TAPER_API_END
