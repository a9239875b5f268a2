// Moves between registers, and between the forms of an address.

#include "tests/backends/cuda/simulator/instructions/instruction.h"

namespace simulator {
namespace {

Value joined(Instruction& in, std::span<const Operand> parts, Type type) {
  if (parts.size() == 1) return in.raw(parts[0], type);
  Type half = b32.with_bits(type.bits / 2);
  Value lower = joined(in, parts.first(parts.size() / 2), half);
  Value upper = joined(in, parts.last(parts.size() / 2), half);
  if (type.bits == 64) {
    return in.map([](uint32_t a, uint32_t b) { return a | uint64_t{b} << 32; }, lower, upper);
  }
  return in.map([](uint32_t a, uint32_t b, uint32_t bits) { return a | b << bits; },
                in.extend(lower, half), upper, in.constant(half.bits));
}

void split(Instruction& in, std::span<const Operand> parts, Type type, Value whole) {
  Type part = b32.with_bits(type.bits / static_cast<int>(parts.size()));
  for (size_t i = 0; i < parts.size(); ++i) {
    Value piece = with_bits(type, [&]<typename T>(T) {
      return in.map([](T x, uint32_t n) { return static_cast<uint32_t>(x >> n); }, whole,
                    in.constant(i * part.bits));
    });
    in.builder.assign(in.target(parts[i], part), piece);
  }
}

void move_value(Instruction& in) {
  Type type = in.take_type();
  auto parts_of = [&](size_t index) {
    return in.elements(index, in.operand(index).items.size() == 4 ? 4 : 2);
  };
  if (type.bits == 128) {
    std::vector<Value> targets = in.vector(0, type, 1, Instruction::Role::Target);
    std::vector<Value> sources = in.vector(1, type, 1, Instruction::Role::Source);
    for (int i : {0, 1}) in.builder.assign(targets[i], sources[i]);
  } else if (in.operand(0).kind == Operand::Kind::List) {
    split(in, parts_of(0), type, in.raw(in.operand(1), type));
  } else if (in.operand(1).kind == Operand::Kind::List) {
    in.finish(type, joined(in, parts_of(1), type));
  } else {
    in.finish(type, in.raw(in.operand(1), type));
  }
}

void convert_address(Instruction& in) {
  uint64_t window = window_of(in.take_space());
  Type type = in.take_type();
  in.finish(type, in.map([](uint64_t address, uint64_t change) { return address + change; },
                         in.source(1, type), in.constant(in.take("to") ? -window : window, true)));
}

void is_in_space(Instruction& in) {
  auto is_in = [](uint64_t address, uint64_t window) {
    return window_of(space_of(address)) == window;
  };
  in.finish(pred, in.map(is_in, in.source(1, b64), in.constant(window_of(in.take_space()), true)));
}

}  // namespace

Rules move_rules() {
  return {{"mov", move_value}, {"cvta", convert_address}, {"isspacep", is_in_space}};
}

}  // namespace simulator
