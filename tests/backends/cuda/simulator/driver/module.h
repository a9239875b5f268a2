#pragma once

#include <map>

#include "tests/backends/cuda/simulator/machine/kernel.h"
#include "tests/backends/cuda/simulator/machine/memory.h"

namespace simulator {

/// A kernel, with the attributes that a program may set.
struct Function {
  std::shared_ptr<Kernel> kernel;
  int max_dynamic_shared_bytes;
  int shared_carveout = -1;
};

struct Module {
  struct Variable {
    uint64_t address, bytes;
  };

  std::map<std::string, std::shared_ptr<Function>, std::less<>> functions;
  std::map<std::string, Variable, std::less<>> variables;
};

/// Decodes each kernel, and puts the module's variables in `memory`.
Module load_module(std::string ptx, Memory& memory);
void unload_module(const Module& module, Memory& memory);

}  // namespace simulator
