#pragma once

#include <unordered_map>

#include "tests/backends/cuda/simulator/machine/kernel.h"
#include "tests/backends/cuda/simulator/ptx/syntax.h"

namespace simulator {

/// The addresses of a module's global and constant variables.
using VariableAddresses = std::unordered_map<std::string_view, uint64_t>;

/// Decodes a kernel, with the functions that it calls inlined. Refuses what it does not know.
Kernel decode_kernel(const Routine& routine, const ModuleSyntax& module,
                     const VariableAddresses& variables);

}  // namespace simulator
