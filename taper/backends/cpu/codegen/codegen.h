#pragma once

#include "taper/backends/cpu/codegen/kernel_compiler.h"

namespace taper::detail::cpu {

/// Writes a verified kernel into a KernelEntry, as explicit vector IR.
void emit_kernel(llvm::Function& function, const loop::Kernel& kernel, const Isa& isa);

}  // namespace taper::detail::cpu
