// What the names in a routine stand for.
#pragma once

#include <unordered_map>

#include "tests/backends/cuda/simulator/machine/kernel.h"
#include "tests/backends/cuda/simulator/ptx/types.h"

namespace simulator {

struct Symbol {
  Space space = Space::Register;
  int bits = 0;             ///< Of a register. One of 128 is two of 64, in a row.
  Value value;              ///< Of a register.
  uint64_t address = 0;     ///< Of a variable, in its space.
  std::vector<int> labels;  ///< One for a label, and any number for `.branchtargets`.
};

class Symbols {
 public:
  virtual ~Symbols() = default;

  /// Refuses a name that is not declared.
  virtual const Symbol& find(std::string_view name) = 0;
  /// A device function has its parameters in local memory.
  virtual bool is_in_function() const = 0;
  /// The flag that `add.cc` sets.
  virtual Value carry() = 0;
};

}  // namespace simulator
