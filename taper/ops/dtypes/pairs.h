#pragma once

// Complex numbers as pairs of reals. All that computes with them takes the pairs apart, works on
// the two real tensors, and joins those again.

#include "taper/core/tensor/operator.h"

namespace taper::detail {

/// The parts of complex numbers, which broadcast against each other.
struct Parts {
  Tensor real;
  /// Undefined for real numbers.
  Tensor imag;
};

/// Of any tensor. For one that is no conjugate view they are views.
Parts parts_of(const Tensor& z);
/// A new complex tensor, laid out as an elementwise result or with the given dense strides.
Tensor from_parts(const Parts& parts);
Tensor from_parts(const Parts& parts, const Shape& strides);

/// The values of `view_as_complex`, whatever the strides, in a tensor that has no base. It may
/// share memory with `pairs`.
Tensor from_pairs(const Tensor& pairs);
/// A view of the `native_type`.
Tensor as_native(const Tensor& x);

enum class Part : uint8_t { Real, Imaginary };

/// A view of one part of each pair in the last dimension.
Tensor part_of(const Tensor& pairs, Part part);

/// A view with the opposite `is_conjugate`.
Tensor toggle_conjugate(const Tensor& x);
/// The values of that view: conjugates, or the negatives of a real tensor.
Tensor negate_imaginary(const Tensor& x);

const Operator& interleave_operator();
const Operator& part_operator();
const Operator& toggle_conjugate_operator();
const Operator& view_as_complex_operator();
const Operator& view_as_real_operator();

}  // namespace taper::detail
