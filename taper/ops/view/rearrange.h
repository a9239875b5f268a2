#pragma once

// Operators that copy elements to other positions.

#include "taper/core/base/export.h"
#include "taper/core/tensor/tensor.h"

TAPER_API_BEGIN

namespace taper {

/// Joins tensors along `dim`, outside which their sizes are equal. Dtypes are promoted.
Tensor cat(const Tensors& tensors, int64_t dim = 0);
/// Joins tensors of equal sizes along a new dimension.
Tensor stack(const Tensors& tensors, int64_t dim = 0);

/// Pads `dim` of each tensor with zeros to a multiple of `chunks`, cuts it into that many chunks
/// and flattens each. Row `i` of the result, [sizes before `dim`..., chunks, n], joins every chunk
/// `i`. The tensors have one dtype, elements, and equal sizes before `dim`.
Tensor chunk_cat(const Tensors& tensors, int64_t dim, int64_t chunks);
/// The same straight into `out`, which is resized and may have a wider dtype.
const Tensor& chunk_cat_out(const Tensor& out, const Tensors& tensors, int64_t dim, int64_t chunks);

/// Reverses the order along each of `dims`.
Tensor flip(const Tensor& x, const Dims& dims);
/// Tiles `x` `repeats[d]` times along each dimension. Further counts add leading dimensions.
Tensor repeat(const Tensor& x, const Shape& repeats);
/// Surrounds `x` with `value`. `widths` holds a pair (before, after) for the last dimension, then
/// one for the dimension before it, and so on. A negative width cuts.
Tensor pad(const Tensor& x, const Shape& widths, const Scalar& value = 0);

/// Zeroes what lies above a diagonal of the last two dimensions, counted upward from the main one.
Tensor tril(const Tensor& x, const SymInt& diagonal = 0);
/// Zeroes what lies below it.
Tensor triu(const Tensor& x, const SymInt& diagonal = 0);
const Tensor& tril_(const Tensor& x, const SymInt& diagonal = 0);
const Tensor& triu_(const Tensor& x, const SymInt& diagonal = 0);

}  // namespace taper

TAPER_API_END
