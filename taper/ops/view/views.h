#pragma once

// Views share their argument's memory: a write through one shows in the other.

#include <optional>

#include "taper/core/base/export.h"
#include "taper/core/tensor/tensor.h"

TAPER_API_BEGIN

namespace taper {

/// The same elements in row-major order with other sizes, of which one may be -1. Throws if the
/// strides do not allow that.
Tensor view(const Tensor& x, const Shape& sizes);
Tensor view_as(const Tensor& x, const Tensor& other);
/// The same bytes as another dtype. If the sizes of the dtypes differ, so does the last dimension.
Tensor view(const Tensor& x, DType dtype);
/// A view if the strides allow one, otherwise a copy.
Tensor reshape(const Tensor& x, const Shape& sizes);
/// Merges the dimensions from `start_dim` to `end_dim`, as `reshape` would.
Tensor flatten(const Tensor& x, int64_t start_dim = 0, int64_t end_dim = -1);
/// Splits a dimension into `sizes`, of which one may be -1.
Tensor unflatten(const Tensor& x, int64_t dim, const Shape& sizes);

Tensor permute(const Tensor& x, const Dims& dims);
Tensor transpose(const Tensor& x, int64_t dim0, int64_t dim1);
/// Transposes a matrix, and leaves fewer dimensions as they are.
Tensor t(const Tensor& x);
Tensor movedim(const Tensor& x, int64_t source, int64_t destination);

/// Repeats dimensions of size 1, and adds leading ones, without copying. -1 keeps a size.
Tensor expand(const Tensor& x, const Shape& sizes);
/// Drops all dimensions of size 1, or those among `dims`.
Tensor squeeze(const Tensor& x);
Tensor squeeze(const Tensor& x, const Dims& dims);
Tensor unsqueeze(const Tensor& x, int64_t dim);

/// Python's `x[index]` along `dim`.
Tensor select(const Tensor& x, int64_t dim, const SymInt& index);
/// Python's `x[start:end:step]` along `dim`. The step is positive.
Tensor slice(const Tensor& x, int64_t dim, const std::optional<SymInt>& start = {},
             const std::optional<SymInt>& end = {}, const SymInt& step = 1);
Tensor narrow(const Tensor& x, int64_t dim, const SymInt& start, const SymInt& length);
/// Pieces of `size`; the last may be shorter.
Tensors split(const Tensor& x, const SymInt& size, int64_t dim = 0);
Tensors split_with_sizes(const Tensor& x, const Shape& sizes, int64_t dim = 0);
/// Like `split`, with each piece copied.
Tensors split_copy(const Tensor& x, const SymInt& size, int64_t dim = 0);
/// At most `chunks` pieces of one size; the last may be shorter.
Tensors chunk(const Tensor& x, int64_t chunks, int64_t dim = 0);
Tensors unbind(const Tensor& x, int64_t dim = 0);

/// Replaces two dimensions by a last one that runs along their diagonal, `offset` above the main.
Tensor diagonal(const Tensor& x, int64_t offset = 0, int64_t dim1 = 0, int64_t dim2 = 1);
/// Windows of `size` every `step` along `dim`, each laid along a new last dimension.
Tensor unfold(const Tensor& x, int64_t dim, const SymInt& size, const SymInt& step);
/// Any layout within x's storage. The offset counts from the storage's start and defaults to x's.
Tensor as_strided(const Tensor& x, const Shape& sizes, const Shape& strides,
                  const std::optional<SymInt>& storage_offset = {});

Tensor alias(const Tensor& x);
/// The same elements without their history.
Tensor detach(const Tensor& x);

// Each of these returns a copy of `x` in which the elements of a view are replaced by `source`.

Tensor select_scatter(const Tensor& x, const Tensor& source, int64_t dim, const SymInt& index);
Tensor slice_scatter(const Tensor& x, const Tensor& source, int64_t dim = 0,
                     const std::optional<SymInt>& start = {}, const std::optional<SymInt>& end = {},
                     const SymInt& step = 1);
Tensor diagonal_scatter(const Tensor& x, const Tensor& source, int64_t offset = 0, int64_t dim1 = 0,
                        int64_t dim2 = 1);
Tensor as_strided_scatter(const Tensor& x, const Tensor& source, const Shape& sizes,
                          const Shape& strides, const std::optional<SymInt>& storage_offset = {});

}  // namespace taper

TAPER_API_END
