#pragma once

// What a primitive needs of its arguments. The composites that call it have seen to that, but a
// graph that was built or parsed may hold anything. These throw ShapeError only where a need is
// certainly not met, so they record no guard, except within an UncheckedCall.

#include <string_view>

#include "taper/core/base/scoped_value.h"
#include "taper/core/tensor/tensor.h"

namespace taper::detail {

class ShapeEnv;

/// Marks a call of a primitive that no composite has checked. While it lives, a precondition that
/// depends on symbols becomes a guard or a run-time check of the running trace.
class UncheckedCall {
 public:
  UncheckedCall();

  static bool is_being_traced();

 private:
  ScopedValue<const ShapeEnv*> shapes_;
};

/// `what` completes "needs ...".
void need(const SymBool& holds, std::string_view what);

/// That `dim` is a dimension of `x`, counted from the front.
void need_dim(const Tensor& x, int64_t dim);
void need_sizes(const Tensor& x, const Shape& sizes);
void need_broadcast(const Operand& x, const Shape& sizes);
/// That all elements of a strided layout lie in [0, length).
void need_within(const Shape& sizes, const Shape& strides, const SymInt& offset,
                 const SymInt& length);

/// Throws ValueError if an operator would make over a million tensors, each of which costs memory
/// even if it is empty. Returns `count`.
int64_t limit_pieces(int64_t count);

/// That an enum which was read from a number is at most `last`.
template <class Enum>
void need_choice(Enum choice, Enum last) {
  need(choice <= last, "a known mode");
}

}  // namespace taper::detail
