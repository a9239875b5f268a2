#pragma once

// The rules for complex numbers that follow from an operator's linearity.

#include "taper/core/tensor/operator.h"

namespace taper::detail {

/// Calls `op` on the real parts and then on the imaginary ones. Its data are the floating and
/// complex tensors, the numbers in place of tensors and the parameters of the type Scalar. The
/// result has the dtype that an argument names, or else that of the first of those.
Results apply_to_each_part(const Operator& op, Arguments arguments);

/// For an operator that is bilinear in its first two arguments.
Results apply_to_each_pair_of_parts(const Operator& op, Arguments arguments);

}  // namespace taper::detail
