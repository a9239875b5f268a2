#pragma once

// The arithmetic of the loop IR on single elements. An element's bytes are a Word's first bytes,
// and the rest are zero.

#include "taper/core/loop/kernel.h"
#include "taper/core/symbolic/evaluator.h"

namespace taper::detail::loop {

/// Applies arithmetic `op` to operands of `type`. A unary one ignores `b`.
Word compute(Op op, DType type, Word a, Word b);

Word convert(Word value, DType from, DType to);

}  // namespace taper::detail::loop
