#include "tests/backends/cuda/simulator/instructions/instruction.h"

#include <algorithm>

namespace simulator {
namespace {

Value register_of(const Symbol& symbol, std::string_view name, Type type, Instruction::Fit fit) {
  if (symbol.space != Space::Register || symbol.bits == 0) refuse(name, " is not a register");
  bool may_be_wider = fit == Instruction::Fit::AtLeast && type != pred;
  if (may_be_wider ? symbol.bits < type.bits : symbol.bits != type.bits) {
    refuse(name, " has ", symbol.bits, " bits where the type has ", type.bits);
  }
  return symbol.value;
}

}  // namespace

Instruction::Instruction(const Statement& statement, Builder& builder, Symbols& symbols)
    : builder(builder), symbols(symbols), statement_(statement), modifiers_(statement.modifiers) {}

bool Instruction::has(std::string_view modifier) const {
  return std::ranges::count(modifiers_, modifier) > 0;
}

bool Instruction::take(std::string_view modifier) {
  auto found = std::ranges::find(modifiers_, modifier);
  if (found == modifiers_.end()) return false;
  modifiers_.erase(found);
  return true;
}

std::string_view Instruction::take_any(std::initializer_list<std::string_view> modifiers) {
  for (std::string_view modifier : modifiers) {
    if (take(modifier)) return modifier;
  }
  return {};
}

std::string_view Instruction::require(std::initializer_list<std::string_view> modifiers) {
  std::string_view found = take_any(modifiers);
  if (found.empty()) refuse("expected a modifier such as .", *modifiers.begin());
  return found;
}

Type Instruction::take_type() {
  for (std::string_view modifier : modifiers_) {
    if (std::optional<Type> type = type_named(modifier); type && take(modifier)) return *type;
  }
  refuse("a type is missing or unknown");
}

Space Instruction::take_space() {
  for (std::string_view modifier : modifiers_) {
    if (std::optional<Space> space = space_named(modifier); space && take(modifier)) return *space;
  }
  return Space::Generic;
}

int Instruction::take_vector_length() {
  std::string_view vector = take_any({"v2", "v4", "v8"});
  return vector.empty() ? 1 : vector[1] - '0';
}

bool Instruction::has_float_type() const {
  return !modifiers_.empty() && type_named(modifiers_.back()).value_or(b32).is_float();
}

const Operand& Instruction::operand(size_t index) {
  if (index >= operand_count()) refuse("an operand is missing");
  operands_used_ = std::max(operands_used_, index + 1);
  return statement_.operands[index];
}

std::span<const Operand> Instruction::elements(size_t index, size_t count) {
  const Operand& whole = operand(index);
  std::span<const Operand> items(&whole, 1);
  if (whole.kind == Operand::Kind::List) items = whole.items;
  if (items.size() != count) refuse("expected a vector of ", count);
  return items;
}

Value Instruction::raw(const Operand& operand, Type type, Fit fit) {
  bool wide = type.bits == 64;
  if (operand.kind != Operand::Kind::Name) return constant(literal_bits(operand, type), wide);
  if (std::optional<Value> special = read_special_register(builder, operand.name)) return *special;
  const Symbol& symbol = symbols.find(operand.name);
  if (symbol.space != Space::Register) return constant(symbol.address + operand.value, wide);
  Value value = register_of(symbol, operand.name, type, fit);
  return operand.negated ? map([](uint32_t p) { return p ^ 1; }, value) : value;
}

Value Instruction::extend(Value value, Type type) {
  if (!type.is_integer() || type.bits >= 32) return value;
  if (!type.is_signed()) {
    return map([](uint32_t a, uint32_t mask) { return a & mask; }, value,
               constant((1 << type.bits) - 1));
  }
  return map([](int32_t a, int32_t spare) { return a << spare >> spare; }, value,
             constant(32 - type.bits));
}

Value Instruction::target(const Operand& operand, Type type, Fit fit) {
  if (operand.kind != Operand::Kind::Name) refuse("the destination is not a register");
  if (operand.name == "_") return builder.temporary(type.bits == 64);
  return register_of(symbols.find(operand.name), operand.name, type, fit);
}

std::vector<Value> Instruction::vector(size_t index, Type type, size_t count, Role role, Fit fit) {
  if (type.bits == 128) {
    if (operand(index).kind == Operand::Kind::List) return vector(index, b64, 2, role);
    Value lower = target(operand(index), type), upper = lower;
    upper.offset += warp_size * sizeof(uint64_t);
    return {lower, upper};
  }
  std::vector<Value> values;
  for (const Operand& element : elements(index, count)) {
    values.push_back(role == Role::Source ? raw(element, type, fit) : target(element, type, fit));
  }
  return values;
}

Address Instruction::address(size_t index, Space space, int bytes) {
  const Operand& where = operand(index);
  if (where.kind != Operand::Kind::Address) refuse("expected an address");
  if (bytes > 16) refuse("an access has at most 16 bytes");
  Address result{space, constant(0), where.value};
  if (!where.name.empty()) {
    const Symbol& symbol = symbols.find(where.name);
    if (symbol.space == Space::Register) {
      result.base = symbol.value;
    } else {
      bool is_argument = space == Space::Parameter && symbol.space == Space::Local;
      if (space != Space::Generic && space != symbol.space && !is_argument) {
        refuse(where.name, " is in another state space");
      }
      result.space = symbol.space;
      result.offset += symbol.address;
    }
  }
  if (result.space == Space::Parameter && symbols.is_in_function()) result.space = Space::Local;

  auto note = [&](Space used, int& smallest) {
    if (result.space == used || result.space == Space::Generic)
      smallest = std::min(smallest, bytes);
  };
  note(Space::Shared, builder.kernel().smallest_shared_access);
  note(Space::Global, builder.kernel().smallest_global_access);
  return result;
}

bool Instruction::take_ordering() {
  std::string_view order =
      take_any({"weak", "volatile", "relaxed", "acquire", "release", "acq_rel"});
  take_any({"cta", "gpu", "sys"});
  builder.kernel().has_fence |= order == "release" || order == "acq_rel";
  return !order.empty() && order != "weak";
}

void Instruction::take_cache_hints() {
  take_any({"ca", "cg", "cs", "lu", "cv", "wb", "wt"});
  take_any({"L1::evict_normal", "L1::evict_unchanged", "L1::evict_first", "L1::evict_last",
            "L1::no_allocate"});
  take_any({"L2::64B", "L2::128B", "L2::256B"});
}

Value Instruction::upper_half(Value pair) {
  return map([](uint32_t a) { return a >> 16; }, pair);
}

Value Instruction::pack_halves(Value lower, Value upper) {
  return map([](uint32_t a, uint32_t b) { return (a & 0xffff) | b << 16; }, lower, upper);
}

void Instruction::check_all_used() const {
  if (!modifiers_.empty()) refuse("the modifier .", modifiers_[0], " is not supported here");
  if (operands_used_ != operand_count()) refuse("there are too many operands");
}

}  // namespace simulator
