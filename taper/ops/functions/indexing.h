#pragma once

// More ways to read and write at positions. A name that ends in `_` changes `x` itself.

#include <cstdint>
#include <optional>
#include <string_view>

#include "taper/core/base/export.h"
#include "taper/ops/functions/by_name.h"

TAPER_API_BEGIN

namespace taper {

/// The elements at positions that count through `x` in row-major order.
inline Tensor take(const Tensor& x, const Tensor& index) {
  return detail::call_named("take", {x, index});
}
/// Writes to the elements that `take` reads.
inline Tensor put(const Tensor& x, const Tensor& index, const Tensor& source,
                  bool accumulate = false) {
  return detail::call_named("put", {x, index, source, accumulate});
}
inline const Tensor& put_(const Tensor& x, const Tensor& index, const Tensor& source,
                          bool accumulate = false) {
  return detail::call_named_("put_", x, {index, source, accumulate});
}
/// `gather` with broadcasting, or `take` without a `dim`.
inline Tensor take_along_dim(const Tensor& x, const Tensor& indices,
                             std::optional<int64_t> dim = {}) {
  return detail::call_named("take_along_dim", {x, indices, dim});
}
/// Fills the slices along `dim` at `index` with a number, or with a tensor without dimensions.
inline Tensor index_fill(const Tensor& x, int64_t dim, const Tensor& index, const Operand& value) {
  return detail::call_named("index_fill.int_Tensor", {x, dim, index, value});
}
inline const Tensor& index_fill_(const Tensor& x, int64_t dim, const Tensor& index,
                                 const Operand& value) {
  return detail::call_named_("index_fill_.int_Tensor", x, {dim, index, value});
}
/// Writes the first elements of `source`, in order, to where the bool `mask` holds.
inline Tensor masked_scatter(const Tensor& x, const Tensor& mask, const Tensor& source) {
  return detail::call_named("masked_scatter", {x, mask, source});
}
inline const Tensor& masked_scatter_(const Tensor& x, const Tensor& mask, const Tensor& source) {
  return detail::call_named_("masked_scatter_", x, {mask, source});
}
/// `scatter`, combining the values that meet by "sum", "prod", "mean", "amax" or "amin". The old
/// element is one of them if `include_self`.
inline Tensor scatter_reduce(const Tensor& x, int64_t dim, const Tensor& index,
                             const Tensor& source, std::string_view reduce,
                             bool include_self = true) {
  return detail::call_named("scatter_reduce.two", {x, dim, index, source, reduce, include_self});
}
inline const Tensor& scatter_reduce_(const Tensor& x, int64_t dim, const Tensor& index,
                                     const Tensor& source, std::string_view reduce,
                                     bool include_self = true) {
  return detail::call_named_("scatter_reduce_.two", x, {dim, index, source, reduce, include_self});
}
/// The same for whole slices, as in `index_add`.
inline Tensor index_reduce(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source,
                           std::string_view reduce, bool include_self = true) {
  return detail::call_named("index_reduce", {x, dim, index, source, reduce, include_self});
}
inline const Tensor& index_reduce_(const Tensor& x, int64_t dim, const Tensor& index,
                                   const Tensor& source, std::string_view reduce,
                                   bool include_self = true) {
  return detail::call_named_("index_reduce_", x, {dim, index, source, reduce, include_self});
}

/// The columns of `nonzero`.
inline Tensors where(const Tensor& condition) {
  return detail::call_named_all("where", {condition});
}
/// NumPy's name for `nonzero`.
inline Tensor argwhere(const Tensor& x) { return detail::call_named("argwhere", {x}); }

struct SearchOptions {
  bool out_int32 = false;
  /// Gives the place after equal elements, and not the one before them.
  bool right = false;
};

/// Where each of `values` would go in the last dimension of `sorted`. A `sorter` is the `argsort`
/// of a sequence that is not yet in order.
inline Tensor searchsorted(const Tensor& sorted, const Operand& values,
                           const SearchOptions& options = {}, const Tensor& sorter = {}) {
  return detail::call_named("searchsorted.Tensor",
                            {sorted, values, options.out_int32, options.right, {}, sorter});
}
/// `searchsorted` in a vector.
inline Tensor bucketize(const Operand& values, const Tensor& boundaries,
                        const SearchOptions& options = {}) {
  return detail::call_named("bucketize.Tensor",
                            {values, boundaries, options.out_int32, options.right});
}
/// Whether each of `elements` is among `test_elements`.
inline Tensor isin(const Operand& elements, const Operand& test_elements) {
  return detail::call_named("isin.Tensor_Tensor", {elements, test_elements, false, false});
}

}  // namespace taper

TAPER_API_END
