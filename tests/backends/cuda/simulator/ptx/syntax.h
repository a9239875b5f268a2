// A PTX module as it is written. Names are views of its text.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "tests/backends/cuda/simulator/ptx/types.h"

namespace simulator {

struct Operand {
  enum class Kind {
    Name,
    Integer,
    Single,   ///< `0f3F800000`
    Double,   ///< `0d3FF0000000000000` or `1.0`
    Address,  ///< `[name+value]`
    List,     ///< `{a, b}` or `(a, b)`
    Pair,     ///< `a|b`
  };

  Kind kind = Kind::Name;
  std::string_view name;
  uint64_t value = 0;    ///< The bits of a number, or an offset from the name.
  bool negated = false;  ///< `!p`
  std::vector<Operand> items;
};

/// A variable, a parameter or some registers.
struct Declaration {
  Space space = Space::Register;
  Type type;
  std::string_view name;
  uint64_t alignment = 1;
  uint64_t bytes = 0;
  int numbered = 0;  ///< 5 in `%r<5>`.
  bool external = false;
  std::vector<Operand> initializer;
};

struct Statement {
  enum class Kind { Instruction, Label, BranchTargets, Declaration, Block };

  Kind kind = Kind::Instruction;
  int line = 0;
  std::string_view name;  ///< An opcode or a label.
  std::vector<std::string_view> modifiers;
  std::vector<Operand> operands;
  std::optional<Operand> guard;
  Declaration declaration;
  std::vector<Statement> body;
};

struct Routine {
  std::string_view name;
  bool is_kernel = false;
  std::vector<Declaration> results;
  std::vector<Declaration> parameters;
  std::vector<uint64_t> max_threads;       ///< `.maxntid`
  std::vector<uint64_t> required_threads;  ///< `.reqntid`
  std::vector<Statement> body;
};

struct ModuleSyntax {
  int target = 0;  ///< 90 for `sm_90`.
  std::vector<Declaration> variables;
  std::vector<Routine> routines;  ///< Those that have a body.
};

/// The bits that the number `literal` has as a value of `type`.
uint64_t literal_bits(const Operand& literal, Type type);

ModuleSyntax parse_module(std::string_view text);

}  // namespace simulator
