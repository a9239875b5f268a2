#pragma once

#include "taper/core/symbolic/evaluator.h"
#include "taper/core/tensor/tensor_type.h"

namespace taper::detail::runtime {

/// The state of one call of a Program.
struct CallFrame {
  /// The real tensor for each input, then for each tensor that the function made.
  SmallVector<Tensor, 8> tensors;
  /// The symbols, then what the guards or the boundary compute from them.
  SmallVector<Word, 64> slots;
};

}  // namespace taper::detail::runtime
