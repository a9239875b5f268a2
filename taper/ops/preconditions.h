#pragma once

// What a primitive needs of its arguments. The composites that call it have seen to that, but a
// graph that was built or parsed may hold anything. These throw ShapeError only where a need is
// certainly not met, so they record no guard.

#include <string_view>

#include "taper/tensor/tensor.h"

namespace taper::detail {

/// `what` completes "needs ...".
void need(const SymBool& holds, std::string_view what);

/// That `dim` is a dimension of `x`, counted from the front.
void need_dim(const Tensor& x, int64_t dim);
void need_sizes(const Tensor& x, const Shape& sizes);
void need_broadcast(const Operand& x, const Shape& sizes);
/// That all elements of a strided layout lie in [0, length).
void need_within(const Shape& sizes, const Shape& strides, const SymInt& offset,
                 const SymInt& length);

/// That an enum which was read from a number is at most `last`.
template <class Enum>
void need_choice(Enum choice, Enum last) {
  need(choice <= last, "a known mode");
}

}  // namespace taper::detail
