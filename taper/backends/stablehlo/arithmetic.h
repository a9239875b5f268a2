#pragma once

#include "taper/backends/stablehlo/writer.h"
#include "taper/core/symbolic/op.h"

namespace taper::detail::stablehlo {

// The operands of these have equal sizes.

/// An arithmetic instruction of the loop IR.
Value compute(Writer& out, loop::Op op, const Values& operands);
/// An operation on symbolic numbers, other than a symbol or a whole sum.
Value compute(Writer& out, sym::Op op, const Values& operands);

}  // namespace taper::detail::stablehlo
