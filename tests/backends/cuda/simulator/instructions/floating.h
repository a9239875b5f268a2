// What the floating-point opcodes share. Lanes compute `f32` as float, and the other types as
// double, which is wide enough for the 16-bit ones to be rounded as if only once.
#pragma once

#include "tests/backends/cuda/simulator/instructions/instruction.h"

namespace simulator {

/// Calls `visit` with a zero of the type that `value` is computed in.
template <typename Visit>
Value with_float(Value value, Visit visit) {
  return value.wide ? visit(double{}) : visit(float{});
}

/// Turns a subnormal value of `type` into a zero of its sign, as `.ftz` asks.
Value flush_subnormal(Instruction& in, Type type, Value bits);
/// The value of a scalar `type` as lanes compute it.
Value widen_float(Instruction& in, Type type, Value bits, bool flush);
/// Rounds a double to `f16` or `bf16`.
Value narrow_to_small(Instruction& in, Type type, Value value);
/// Applies `.sat` or `.relu`, where `modifier` is one of them.
Value clamp_float(Instruction& in, std::string_view modifier, Value value);

/// Makes the last step round as `.rn`, `.rz`, `.rm` or `.rp` says.
void round_last_step(Instruction& in, std::string_view mode);

}  // namespace simulator
