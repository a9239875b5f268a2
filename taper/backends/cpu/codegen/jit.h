#pragma once

// LLVM's compiler, behind an interface without its headers. Any thread may call these.

#include <string>

#include "taper/backends/cpu/codegen/isa.h"
#include "taper/backends/cpu/codegen/kernel_compiler.h"

namespace taper::detail::cpu {

/// Everything besides the routine and this library's build that `compile_object` depends on.
std::string describe_target(const Isa& isa);

/// The bytes of a relocatable object file.
std::string compile_object(const Routine& routine, const Isa& isa);

}  // namespace taper::detail::cpu
