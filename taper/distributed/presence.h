#pragma once

// Tells a rank that lacks a gradient whether any other has it, at no cost in messages or bytes.
//
// A rank without the gradient sends negative zeros, and one with it never starts with one. A sum is
// a negative zero only if all its terms are, and so is a mean (see exchange.cpp).

#include <cstdint>
#include <vector>

#include "taper/core/tensor/tensor.h"

namespace taper::detail {

/// What to send in place of a gradient.
Tensor absent_gradient(const SymInt& length, DType dtype);

/// A gradient is marked in two steps, of which only the cheaper acts. In a trace that is this one,
/// before the gradients are joined, since it fuses with their copying.
Tensor present_gradient(const Tensor& grad);
/// In eager mode it is this one, for those that start at these places along the last dimension.
void mark_present(const Tensor& joined, const std::vector<int64_t>& starts);

/// Whether any rank had the gradient whose reduction starts with `first`, as one bool.
Tensor is_present(const Tensor& first);

}  // namespace taper::detail
