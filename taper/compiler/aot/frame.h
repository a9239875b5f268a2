#pragma once

#include "taper/core/symbolic/evaluator.h"
#include "taper/core/tensor/tensor_type.h"

namespace taper::detail {

/// The state of one call of a program.
struct Frame {
  /// The real tensor for each input of the trace, then for each tensor that leaves it.
  SmallVector<Tensor, 8> tensors;
  /// The trace's symbols, then what the program's evaluator computes from them.
  SmallVector<Word, 64> slots;
};

}  // namespace taper::detail
