#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "taper/loop/kernel.h"
#include "taper/symbolic/evaluator.h"

namespace taper::detail::cpu {

/// Runs share `part` of `parts` of a kernel's parallel axes. Shares are contiguous, cover every
/// point once, and may be empty; results do not depend on `parts`. Buffers need only the alignment
/// of their elements, and no byte outside the addressed elements is read or written.
using KernelEntry = void (*)(void* const* buffers, const Word* parameters, int64_t part,
                             int64_t parts, loop::Failure* failure);

/// A kernel's machine code, freed with the last reference to it.
struct MachineCode {
  KernelEntry entry = nullptr;
};

/// Compiles kernels for this CPU, several at a time. A kernel that is alive in the process is
/// shared, and one in the disk cache is loaded. Any thread may call this.
std::vector<std::shared_ptr<const MachineCode>> compile_kernels(
    std::span<const loop::Kernel> kernels);

/// Totals for the process.
struct KernelCounters {
  int64_t compiled = 0;
  int64_t loaded_from_disk = 0;
};
KernelCounters kernel_counters();

}  // namespace taper::detail::cpu
