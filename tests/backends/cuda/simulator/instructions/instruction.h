// One PTX instruction while it is decoded. An opcode's rule takes the modifiers that it knows,
// reads the operands and appends steps. The instruction is refused if a modifier or an operand is
// left.
#pragma once

#include <initializer_list>
#include <unordered_map>

#include "tests/backends/cuda/simulator/instructions/builder.h"
#include "tests/backends/cuda/simulator/instructions/symbols.h"
#include "tests/backends/cuda/simulator/machine/access.h"
#include "tests/backends/cuda/simulator/ptx/syntax.h"

namespace simulator {

class Instruction {
 public:
  Instruction(const Statement& statement, Builder& builder, Symbols& symbols);

  Builder& builder;
  Symbols& symbols;

  std::string_view opcode() const { return statement_.name; }

  bool has(std::string_view modifier) const;
  bool take(std::string_view modifier);
  /// The first of `modifiers` that the instruction has, or an empty string.
  std::string_view take_any(std::initializer_list<std::string_view> modifiers);
  std::string_view require(std::initializer_list<std::string_view> modifiers);
  Type take_type();
  Space take_space();
  /// 4 for `.v4`, and 1 for a scalar.
  int take_vector_length();
  bool has_float_type() const;

  size_t operand_count() const { return statement_.operands.size(); }
  const Operand& operand(size_t index);
  /// The `count` operands in braces. A single one needs no braces.
  std::span<const Operand> elements(size_t index, size_t count);

  /// Loads, stores and conversions let a register be wider than their type.
  enum class Fit { Exact, AtLeast };
  /// The operand's value, in which the bits above a narrow type are arbitrary.
  Value raw(const Operand& operand, Type type, Fit fit = Fit::Exact);
  /// The operand's value, with an integer of 8 or 16 bits extended to 32.
  Value source(size_t index, Type type) { return extend(raw(operand(index), type), type); }
  Value extend(Value value, Type type);
  /// The register that an operand names, or a temporary one for `_`.
  Value target(const Operand& operand, Type type, Fit fit = Fit::Exact);
  /// Writes the first operand.
  void finish(Type type, Value value) { builder.assign(target(operand(0), type), value); }
  enum class Role { Source, Target };
  /// The registers of a vector operand. A value of 128 bits is two of 64.
  std::vector<Value> vector(size_t index, Type type, size_t count, Role role, Fit fit = Fit::Exact);

  Address address(size_t index, Space space, int bytes);
  /// Takes the modifiers that order an access, and says whether they make it a strong one.
  bool take_ordering();
  /// Takes the modifiers that only advise the caches.
  void take_cache_hints();

  template <typename Function, typename... Values>
  Value map(Function function, Values... sources) {
    return builder.map(function, sources...);
  }
  Value constant(uint64_t bits, bool wide = false) { return builder.constant(bits, wide); }

  // The halves of a packed value.
  Value upper_half(Value pair);
  Value pack_halves(Value lower, Value upper);

  void check_all_used() const;

 private:
  const Statement& statement_;
  std::vector<std::string_view> modifiers_;
  size_t operands_used_ = 0;
};

/// Calls `visit` with a zero of the C++ type that lanes compute an integer `type` in.
template <typename Visit>
Value with_integer(Type type, Visit visit) {
  if (type.is_float() || type.bits > 64) refuse("the opcode does not take this type");
  if (type.bits == 64) return type.is_signed() ? visit(int64_t{}) : visit(uint64_t{});
  return type.is_signed() ? visit(int32_t{}) : visit(uint32_t{});
}

/// The same, for an operation in which the sign does not matter.
template <typename Visit>
Value with_bits(Type type, Visit visit) {
  return type.bits == 64 ? visit(uint64_t{}) : visit(uint32_t{});
}

/// The value of `%tid.x` and the like, or nothing for any other name.
std::optional<Value> read_special_register(Builder& builder, std::string_view name);

using Rules = std::unordered_map<std::string_view, void (*)(Instruction&)>;

// A file each. Where an opcode is in the first and in another, its type decides.
Rules float_rules();
Rules integer_rules();
Rules bit_rules();
Rules comparison_rules();
Rules conversion_rules();
Rules move_rules();
Rules load_store_rules();
Rules atomic_rules();
Rules async_copy_rules();
Rules collective_rules();
Rules matrix_rules();

}  // namespace simulator
