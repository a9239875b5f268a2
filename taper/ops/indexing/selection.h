#pragma once

// The two primitives to which all indexing by tensors comes down.

#include "taper/ops/support.h"

namespace taper::detail {

enum class IndexKind : uint8_t {
  Position,
  FromEitherEnd,  // A negative one counts from the end.
  Class,
};

/// `index` as int64 positions in [0, size). The call throws IndexError if one is outside, even
/// where nothing uses the result.
Tensor checked_index(const Tensor& index, const SymInt& size, IndexKind kind = IndexKind::Position);

/// Maps each point of a block to an element of some tensor.
struct Selection {
  static constexpr int64_t looked_up = -1;

  /// Of the block.
  Shape sizes;
  /// For each dimension of the tensor, the block's dimension that runs along it, or `looked_up`.
  Dims axes;
  /// A checked index for each dimension that is looked up. They broadcast to the block.
  Tensors positions;
};

/// The block of selected elements.
Tensor take(const Tensor& x, const Selection& selection);

/// A write to selected elements.
struct Update {
  Selection selection;
  /// Broadcasts to the block. A tensor has the dtype of the one written to, or a narrower one.
  Operand values;
  /// Adds to the elements instead of replacing them. A total of 16-bit floats is rounded once.
  bool accumulate = false;
};

Tensor put(const Tensor& x, const Update& update);
const Tensor& put_(const Tensor& x, const Update& update);

}  // namespace taper::detail
