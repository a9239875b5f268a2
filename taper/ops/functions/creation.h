#pragma once

// More ways to make a tensor.

#include <cstdint>
#include <optional>
#include <string_view>

#include "taper/core/base/export.h"
#include "taper/ops/functions/by_name.h"

TAPER_API_BEGIN

namespace taper {

// These take the device of `x` and, by default, its dtype.
inline Tensor new_zeros(const Tensor& x, const Shape& sizes, std::optional<DType> dtype = {}) {
  return detail::call_named("new_zeros", {x, sizes, dtype});
}
inline Tensor new_ones(const Tensor& x, const Shape& sizes, std::optional<DType> dtype = {}) {
  return detail::call_named("new_ones", {x, sizes, dtype});
}
inline Tensor new_empty(const Tensor& x, const Shape& sizes, std::optional<DType> dtype = {}) {
  return detail::call_named("new_empty", {x, sizes, dtype});
}
inline Tensor new_full(const Tensor& x, const Shape& sizes, const Scalar& value,
                       std::optional<DType> dtype = {}) {
  return detail::call_named("new_full", {x, sizes, value, dtype});
}

inline Tensor empty_strided(const Shape& sizes, const Shape& strides,
                            DType dtype = DType::Float32) {
  return detail::call_named("empty_strided", {sizes, strides, dtype});
}
/// `base` to the powers that `linspace` gives.
inline Tensor logspace(const Scalar& start, const Scalar& end, int64_t steps, double base = 10,
                       DType dtype = DType::Float32) {
  return detail::call_named("logspace", {start, end, steps, base, dtype});
}
/// The integers in [0, n) in a random order.
inline Tensor randperm(const SymInt& n, DType dtype = DType::Int64) {
  return detail::call_named("randperm", {n, dtype});
}

/// A matrix with the vector `x` on a diagonal, or that diagonal of the matrix `x`. Diagonals count
/// upward from the main one.
inline Tensor diag(const Tensor& x, int64_t offset = 0) {
  return detail::call_named("diag", {x, offset});
}
/// The inverse of `diagonal`, with zeros elsewhere.
inline Tensor diag_embed(const Tensor& x, int64_t offset = 0, int64_t dim1 = -2,
                         int64_t dim2 = -1) {
  return detail::call_named("diag_embed", {x, offset, dim1, dim2});
}
/// `diag` of all elements of `x`.
inline Tensor diagflat(const Tensor& x, int64_t offset = 0) {
  return detail::call_named("diagflat", {x, offset});
}
/// A matrix with these along its diagonal.
inline Tensor block_diag(const Tensors& tensors) {
  return detail::call_named("block_diag", {tensors});
}
/// The rows and the columns, as [2, count], of the elements that `tril` keeps.
inline Tensor tril_indices(int64_t rows, int64_t columns, int64_t offset = 0,
                           DType dtype = DType::Int64) {
  return detail::call_named("tril_indices", {rows, columns, offset, dtype});
}
inline Tensor triu_indices(int64_t rows, int64_t columns, int64_t offset = 0,
                           DType dtype = DType::Int64) {
  return detail::call_named("triu_indices", {rows, columns, offset, dtype});
}

/// Each vector along a dimension of its own, expanded to all of them. The indexing "xy" exchanges
/// the first two dimensions.
inline Tensors meshgrid(const Tensors& vectors, std::string_view indexing = "ij") {
  return detail::call_named_all("meshgrid.indexing", {vectors, indexing});
}
/// A row for each way to take an element from each vector.
inline Tensor cartesian_prod(const Tensors& vectors) {
  return detail::call_named("cartesian_prod", {vectors});
}
/// The int64 rows of the identity matrix at `indices`. -1 classes are as many as the indices need.
inline Tensor one_hot(const Tensor& indices, int64_t num_classes = -1) {
  return detail::call_named("one_hot", {indices, num_classes});
}

}  // namespace taper

TAPER_API_END
