#pragma once

#include <string_view>

#include "taper/backends/cpu/codegen/isa.h"
#include "taper/core/loop/kernel.h"

namespace taper::detail::cpu {

/// The address of a function that generated code may call. Null for any other name.
const void* external_function(std::string_view symbol);

/// Whether `op` is one of the functions that are generated in place of a call.
bool is_inline_math(loop::Op op, DType type);

/// The SLEEF function that applies `op` to a full register of float32 or float64.
std::string_view sleef_symbol(loop::Op op, DType type, const Isa& isa);

}  // namespace taper::detail::cpu
