#pragma once

#include <string_view>

#include "taper/cpu/isa.h"
#include "taper/loop/kernel.h"

namespace llvm {
class Function;
class Module;
}  // namespace llvm

namespace taper::detail::cpu {

inline constexpr std::string_view entry_symbol = "kernel";

/// Adds the KernelEntry of a verified kernel to `module`, as explicit vector IR.
llvm::Function& emit_kernel(llvm::Module& module, const loop::Kernel& kernel, Isa isa);

}  // namespace taper::detail::cpu
