#pragma once

// A ragged size (PyTorch's nested int) stands for a length that differs from row to row. It is a
// symbol without a value, in eager mode too, and equals nothing but itself.

#include <optional>

#include "taper/core/symbolic/scalar.h"
#include "taper/core/symbolic/shape.h"

namespace taper::detail {

/// Each call makes a ragged size that differs from all others.
SymInt make_ragged_size();

bool has_ragged_size(const Scalar& value);

/// The ragged size that one of `sizes` is made of.
std::optional<SymInt> ragged_size_in(const Shape& sizes);

/// `value` with one large prime for every ragged size. Layouts that agree there have the same
/// structure, so guards compare these numbers.
SymInt at_nominal_length(const SymInt& value);

/// Throws ValueError if `value` has a ragged size, for a use that needs a number.
void refuse_ragged_size(const Scalar& value);

}  // namespace taper::detail
