#pragma once

// The structure of conditions and floats, for code that translates them. For integers, see
// `terms_of`.

#include "taper/core/base/small_vector.h"
#include "taper/core/symbolic/op.h"

namespace taper::detail::sym {

struct Operation {
  Op op = Op::Symbol;
  SmallVector<Scalar, 2> operands;
};

/// Takes a condition or a float that is not constant.
Operation operation_of(const Scalar& value);

}  // namespace taper::detail::sym
