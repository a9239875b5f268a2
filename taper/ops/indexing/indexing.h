#pragma once

// Reading and writing at positions that int64 or int32 tensors give. A position out of range throws
// IndexError. Only `index` and `index_put` let negative positions count from the end.

#include <optional>

#include "taper/core/base/export.h"
#include "taper/core/tensor/tensor.h"

TAPER_API_BEGIN

namespace taper {

/// The rows of the matrix `weight` at `indices`. The row `padding_idx` gets no gradient.
Tensor embedding(const Tensor& weight, const Tensor& indices,
                 std::optional<int64_t> padding_idx = {});
/// The slices of `x` along `dim` at the positions in the vector `index`.
Tensor index_select(const Tensor& x, int64_t dim, const Tensor& index);
/// For dim 1, `result[i][j] = x[i][index[i][j]]`.
Tensor gather(const Tensor& x, int64_t dim, const Tensor& index);
/// Python's `x[i, :, j]` is `index(x, {i, {}, j})`. The indices broadcast against each other. Here
/// and in `index_put`, a bool mask over one or more dimensions stands for the columns of its
/// `nonzero`.
Tensor index(const Tensor& x, const Tensors& indices);

// These return a changed copy of `x`. Where positions repeat, the last value stays.

/// Python's `x[indices] = values`, or with `accumulate` a sum of all that meet at a position.
Tensor index_put(const Tensor& x, const Tensors& indices, const Tensor& values,
                 bool accumulate = false);
/// Adds `alpha` times slice `i` of `source` to slice `index[i]` along `dim`.
Tensor index_add(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source,
                 const Scalar& alpha = 1);
/// Replaces slice `index[i]` along `dim` by slice `i` of `source`.
Tensor index_copy(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source);
/// For dim 1, `result[i][index[i][j]] = source[i][j]`. The source may be a number.
Tensor scatter(const Tensor& x, int64_t dim, const Tensor& index, const Operand& source);
/// For dim 1, `result[i][index[i][j]] += source[i][j]`.
Tensor scatter_add(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source);

// These change `x` itself, and cost only the elements that they touch.

const Tensor& index_put_(const Tensor& x, const Tensors& indices, const Tensor& values,
                         bool accumulate = false);
const Tensor& index_add_(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source,
                         const Scalar& alpha = 1);
const Tensor& index_copy_(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source);
const Tensor& scatter_(const Tensor& x, int64_t dim, const Tensor& index, const Operand& source);
const Tensor& scatter_add_(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source);

}  // namespace taper

TAPER_API_END
