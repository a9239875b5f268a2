#pragma once

// LLVM's compiler and linker, behind an interface without its headers. Any thread may call these.

#include <memory>
#include <string>
#include <string_view>

#include "taper/backends/cpu/codegen/isa.h"
#include "taper/backends/cpu/codegen/kernel_compiler.h"

namespace taper::detail::cpu {

/// Everything besides the routine and this library's build that `compile_object` depends on.
std::string describe_target(Isa isa);

/// The bytes of a relocatable object file.
std::string compile_object(const Routine& routine, Isa isa);

/// Links an object into the process.
std::shared_ptr<const MachineCode> load_object(std::string_view object);

}  // namespace taper::detail::cpu
