#pragma once

// What attention without dropout comes down to, for back ends that keep it whole.

#include "taper/core/base/export.h"
#include "taper/core/tensor/operator.h"

namespace taper::detail {

/// `prims::attend(query, key, value, bias, scale, is_causal)`. The first three have one floating
/// dtype and equal batch sizes. The bias has the sizes of the scores and the dtype of sums, and
/// excludes a causal mask. The result is dense, with contiguous rows.
TAPER_API const Operator& attention_operator();

/// `prims::attend_backward(grad, ...)` takes the same, and gives the gradients of the query, the
/// key and the value, laid out likewise.
TAPER_API const Operator& attention_backward_operator();

}  // namespace taper::detail
