#pragma once

// PyTorch's AsyncCollectiveTensor: the wrapper around a result that is still being filled.

#include <memory>

#include "taper/core/tensor/operator.h"

namespace taper::detail {

Tensor make_pending(const Tensor& result, std::unique_ptr<Work> work);

/// Whether `x` is such a wrapper, even one that has been waited for.
bool is_pending_wrapper(const Tensor& x);

}  // namespace taper::detail
