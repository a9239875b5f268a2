#pragma once

// More views, and more operators that copy elements to other positions.

#include <cstdint>
#include <initializer_list>
#include <optional>

#include "taper/core/base/export.h"
#include "taper/ops/functions/by_name.h"

TAPER_API_BEGIN

namespace taper {

// These give views where they can.

/// All elements as a contiguous vector.
inline Tensor ravel(const Tensor& x) { return detail::call_named("ravel", {x}); }
inline Tensor reshape_as(const Tensor& x, const Tensor& other) {
  return detail::call_named("reshape_as", {x, other});
}
inline Tensor expand_as(const Tensor& x, const Tensor& other) {
  return detail::call_named("expand_as", {x, other});
}
/// Expands all to their common sizes.
inline Tensors broadcast_tensors(const Tensors& tensors) {
  return detail::call_named_all("broadcast_tensors", {tensors});
}
/// The conjugate transpose of the last two dimensions.
inline Tensor adjoint(const Tensor& x) { return detail::call_named("adjoint", {x}); }
/// Moves several dimensions at once.
inline Tensor moveaxis(const Tensor& x, const Dims& source, const Dims& destination) {
  return detail::call_named("moveaxis.intlist", {x, source, destination});
}
/// `x` with the dtype of `other`.
inline Tensor type_as(const Tensor& x, const Tensor& other) {
  return detail::call_named("type_as", {x, other});
}
// Each adds dimensions of size 1 to a tensor that has too few.
inline Tensor atleast_1d(const Tensor& x) { return detail::call_named("atleast_1d", {x}); }
inline Tensor atleast_2d(const Tensor& x) { return detail::call_named("atleast_2d", {x}); }
inline Tensor atleast_3d(const Tensor& x) { return detail::call_named("atleast_3d", {x}); }

/// So many pieces, of which the first may be longer by one.
inline Tensors tensor_split(const Tensor& x, int64_t sections, int64_t dim = 0) {
  return detail::call_named_all("tensor_split.sections", {x, sections, dim});
}
/// The pieces between these positions.
inline Tensors tensor_split(const Tensor& x, const Shape& positions, int64_t dim = 0) {
  return detail::call_named_all("tensor_split.indices", {x, positions, dim});
}
inline Tensors tensor_split(const Tensor& x, std::initializer_list<int64_t> positions,
                            int64_t dim = 0) {
  // Without this overload, a list of one position would count as a number of sections.
  return tensor_split(x, Shape(positions.begin(), positions.end()), dim);
}
// Equal pieces along dimension 0, along 1 unless `x` is a vector, and along 2.
inline Tensors vsplit(const Tensor& x, int64_t sections) {
  return detail::call_named_all("vsplit.int", {x, sections});
}
inline Tensors hsplit(const Tensor& x, int64_t sections) {
  return detail::call_named_all("hsplit.int", {x, sections});
}
inline Tensors dsplit(const Tensor& x, int64_t sections) {
  return detail::call_named_all("dsplit.int", {x, sections});
}

// These copy.

// `cat` along the dimensions of the three splits, after `atleast_2d`, `_1d` and `_3d`.
inline Tensor vstack(const Tensors& tensors) { return detail::call_named("vstack", {tensors}); }
inline Tensor hstack(const Tensors& tensors) { return detail::call_named("hstack", {tensors}); }
inline Tensor dstack(const Tensors& tensors) { return detail::call_named("dstack", {tensors}); }
/// `hstack` that takes vectors as columns.
inline Tensor column_stack(const Tensors& tensors) {
  return detail::call_named("column_stack", {tensors});
}

/// Shifts cyclically along each of `dims`, or without any through all elements.
inline Tensor roll(const Tensor& x, const Dims& shifts, const Dims& dims = {}) {
  return detail::call_named("roll", {x, shifts, dims});
}
/// Turns `k` times by a right angle, from the first of `dims` toward the second.
inline Tensor rot90(const Tensor& x, int64_t k = 1, const Dims& dims = {0, 1}) {
  return detail::call_named("rot90", {x, k, dims});
}
// `flip` along dimension 0, and along 1.
inline Tensor flipud(const Tensor& x) { return detail::call_named("flipud", {x}); }
inline Tensor fliplr(const Tensor& x) { return detail::call_named("fliplr", {x}); }
/// `repeat`, where too few counts apply to the last dimensions.
inline Tensor tile(const Tensor& x, const Shape& repeats) {
  return detail::call_named("tile", {x, repeats});
}
/// Repeats each slice along `dim`, or each element, as often as a number or a vector says. Given
/// the result's size along `dim`, it need not read the vector to learn it.
inline Tensor repeat_interleave(const Tensor& x, const Operand& repeats,
                                std::optional<int64_t> dim = {},
                                const std::optional<SymInt>& output_size = {}) {
  return detail::call_named("repeat_interleave.self_Tensor", {x, repeats, dim, output_size});
}

// Other names for `cat`, `expand` and `transpose`.
inline Tensor concat(const Tensors& tensors, int64_t dim = 0) {
  return detail::call_named("concat", {tensors, dim});
}
inline Tensor concatenate(const Tensors& tensors, int64_t dim = 0) {
  return detail::call_named("concatenate", {tensors, dim});
}
inline Tensor broadcast_to(const Tensor& x, const Shape& sizes) {
  return detail::call_named("broadcast_to", {x, sizes});
}
inline Tensor swapaxes(const Tensor& x, int64_t dim0, int64_t dim1) {
  return detail::call_named("swapaxes", {x, dim0, dim1});
}
inline Tensor swapdims(const Tensor& x, int64_t dim0, int64_t dim1) {
  return detail::call_named("swapdims", {x, dim0, dim1});
}

}  // namespace taper

TAPER_API_END
