#pragma once

// Tells a rank that lacks a gradient whether any other has it, at no cost in messages or bytes.
//
// A rank without the gradient sends negative zeros. A rank with it makes sure that the first
// element is no negative zero. A sum is a negative zero only if all its terms are, and so is a mean
// (see exchange.cpp).

#include <cstdint>
#include <vector>

#include "taper/core/tensor/tensor.h"

namespace taper::detail {

/// What to send in place of a gradient.
Tensor absent_gradient(const SymInt& length, DType dtype);

/// A gradient is marked as present by two functions, of which only the cheaper has an effect. In a
/// trace it is this one, which comes before the gradients are concatenated and fuses with that
/// copy.
Tensor present_gradient(const Tensor& grad);
/// In eager mode it is this one, for the gradients that start at these positions along the last
/// dimension.
void mark_present(const Tensor& joined, const std::vector<int64_t>& starts);

/// Whether any rank had the gradient whose reduction starts with `first`, as one bool.
Tensor is_present(const Tensor& first);

}  // namespace taper::detail
