#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "taper/backends/cpu/codegen/isa.h"
#include "taper/core/loop/kernel.h"
#include "taper/core/symbolic/evaluator.h"

namespace llvm {
class Function;
}

namespace taper::detail::cpu {

/// Runs share `part` of `parts` of a kernel's parallel axes. Shares are contiguous, cover every
/// point once, and may be empty; results do not depend on `parts`. Buffers need only the alignment
/// of their elements, and no byte outside the addressed elements is read or written.
using KernelEntry = void (*)(void* const* buffers, const Word* parameters, int64_t part,
                             int64_t parts, loop::Failure* failure);

/// A kernel's machine code, freed with the last reference to it.
struct MachineCode {
  KernelEntry entry = nullptr;
  /// The relocatable object that it was loaded from.
  std::string object;
};

/// The source of a KernelEntry.
struct Routine {
  /// Two routines with the same text can stand for each other.
  std::string text;
  /// Writes the function's body.
  std::function<void(llvm::Function&, Isa)> emit;
};

/// Compiles for this CPU, several at a time. Code that is alive in the process is shared, and code
/// in the disk cache is loaded. Any thread may call these.
std::vector<std::shared_ptr<const MachineCode>> compile_routines(std::span<const Routine> routines);
std::vector<std::shared_ptr<const MachineCode>> compile_kernels(
    std::span<const loop::Kernel> kernels);

/// The same in two steps, between which the objects may go to another process.
std::vector<std::string> compile_kernel_objects(std::span<const loop::Kernel> kernels);
std::shared_ptr<const MachineCode> share_loaded_object(const std::string& object);

/// Totals for the process.
struct KernelCounters {
  int64_t compiled = 0;
  int64_t loaded_from_disk = 0;
};
KernelCounters kernel_counters();

}  // namespace taper::detail::cpu
