#pragma once

#include <string_view>
#include <vector>

#include "taper/backends/cpu/codegen/isa.h"
#include "taper/core/loop/kernel.h"

namespace taper::detail::cpu {

/// A function that generated code may call.
struct ExternalFunction {
  std::string_view symbol;
  void* address = nullptr;
};

std::vector<ExternalFunction> external_functions();

/// Whether `op` is one of the functions that are generated in place of a call.
bool is_inline_math(loop::Op op, DType type);

/// The SLEEF function that applies `op` to a full register of float32 or float64.
std::string_view sleef_symbol(loop::Op op, DType type, Isa isa);

}  // namespace taper::detail::cpu
