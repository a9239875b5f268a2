#pragma once

// What the builder, printer, verifier and back ends need to know about each instruction.

#include <string_view>

#include "taper/core/loop/kernel.h"

namespace taper::detail::loop {

std::string_view name_of(Op op);
int operand_count(Op op);

/// Whether `op` applies to operands that all have one type, and needs nothing else.
constexpr bool is_arithmetic(Op op) { return op >= Op::Neg && op <= Op::Le; }
constexpr bool is_comparison(Op op) { return op >= Op::Eq && op <= Op::Le; }

/// Whether the instruction does more than give a result, so that it is never shared or moved.
constexpr bool has_effect(Op op) { return op >= Op::Reduce; }

/// Whether the instruction reads its `index` field.
constexpr bool has_index(Op op) { return op == Op::Load || op == Op::Store || op == Op::Bind; }

/// Whether arithmetic `op` takes operands of `type`.
bool accepts(Op op, DType type);

/// The instruction that combines two partial results.
Op combiner_of(Reduction reduction);

/// The result over no elements, to be cast to `type`.
Scalar identity_of(Reduction reduction, DType type);

}  // namespace taper::detail::loop
