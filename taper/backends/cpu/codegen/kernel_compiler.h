#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "taper/backends/cpu/loader/machine_code.h"

namespace llvm {
class Function;
}

namespace taper::detail::cpu {

/// The source of a KernelEntry.
struct Routine {
  /// Two routines with the same text can stand for each other.
  std::string text;
  /// Writes the function's body.
  std::function<void(llvm::Function&, const Isa&)> emit;
};

/// Compiles for this CPU, several at a time. Code that is alive in the process is shared, and code
/// in the disk cache is loaded. Any thread may call these.
std::vector<std::shared_ptr<const MachineCode>> compile_routines(std::span<const Routine> routines);
std::vector<std::shared_ptr<const MachineCode>> compile_kernels(
    std::span<const loop::Kernel> kernels);

/// The same as objects, for `load_object`.
std::vector<std::string> compile_kernel_objects(std::span<const loop::Kernel> kernels);

/// Totals for the process.
struct KernelCounters {
  int64_t compiled = 0;
  int64_t loaded_from_disk = 0;
};
KernelCounters kernel_counters();

}  // namespace taper::detail::cpu
