#pragma once

// Loads compiled kernels into the process. Nothing here needs LLVM.

#include <memory>
#include <string>
#include <string_view>

#include "taper/backends/cpu/codegen/isa.h"
#include "taper/core/loop/kernel.h"
#include "taper/core/symbolic/evaluator.h"

namespace taper::detail::cpu {

/// Runs share `part` of `parts` of a kernel's parallel axes. Shares are contiguous, cover every
/// point once, and may be empty; results do not depend on `parts`. Buffers need only the alignment
/// of their elements, and no byte outside the addressed elements is read or written.
using KernelEntry = void (*)(void* const* buffers, const Word* parameters, int64_t part,
                             int64_t parts, loop::Failure* failure);

/// A kernel's machine code, freed with the last reference to it.
struct MachineCode {
  KernelEntry entry = nullptr;
  std::shared_ptr<const std::byte> memory;
  /// What it was loaded from.
  std::string object;
};

// A kernel's *object* may go to another process. It is a header, and then a relocatable ELF object.

/// Names the instruction set, and holds a digest of `source`: all that the code was made from.
std::string object_header(const Isa& isa, std::string_view source);

/// The code with this header, if it is alive in the process.
std::shared_ptr<const MachineCode> find_loaded(const std::string& header);

/// Loads an object, unless its code is alive. Throws DeviceError if this CPU cannot run it.
std::shared_ptr<const MachineCode> load_object(const std::string& object);

}  // namespace taper::detail::cpu
