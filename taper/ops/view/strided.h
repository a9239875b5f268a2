#pragma once

// Storage as a value. An *image* is a one-dimensional tensor that stands for a stretch of storage,
// so that any layout, and any write through one, becomes a function of values.

#include "taper/core/tensor/tensor_type.h"

namespace taper::detail {

/// A stretch of storage, in elements.
struct Stretch {
  SymInt begin;
  SymInt length;
};

/// What to do where elements of a layout share a place.
enum class Collisions : bool { LastWins, Add };

/// The image of `stretch` if it held `values` laid out as `layout`, and zeros elsewhere.
Tensor image_of(const Tensor& values, const TensorType& layout, const Stretch& stretch,
                Collisions collisions = Collisions::LastWins);

/// The elements at `layout` of an image that starts at storage offset `begin`.
Tensor read_image(const Tensor& image, const SymInt& begin, const TensorType& layout);

/// A copy of that image with `values` written at `layout`.
Tensor write_image(const Tensor& image, const SymInt& begin, const TensorType& layout,
                   const Tensor& values, Collisions collisions = Collisions::LastWins);

/// Maps the gradient of one layout to that of another in the same storage.
Tensor gradient_between_layouts(const Tensor& grad, const TensorType& from, const TensorType& to);

/// A copy of `whole`, which is laid out as `layout`, after writing `values` at `part`.
Tensor write_part(const Tensor& whole, const TensorType& layout, const TensorType& part,
                  const Tensor& values);

/// Throws ShapeError unless `source` has the sizes of the view that it is to replace.
void check_scatter_source(const Tensor& source, const Shape& view_sizes);

}  // namespace taper::detail
