// `atom` and `red`. The lanes of a warp take their turns in order.

#include <cstring>
#include <limits>

#include "tests/backends/cuda/simulator/instructions/instruction.h"
#include "tests/backends/cuda/simulator/instructions/small_float.h"

namespace simulator {
namespace {

// Gives the new bits from the old ones and the operands.
using Update = uint64_t (*)(uint64_t old, uint64_t b, uint64_t c);

template <typename T>
Update integer_update(std::string_view operation) {
  using U = uint64_t;
  if (operation == "add") return [](U old, U b, U) { return old + b; };
  if (operation == "and") return [](U old, U b, U) { return old & b; };
  if (operation == "or") return [](U old, U b, U) { return old | b; };
  if (operation == "xor") return [](U old, U b, U) { return old ^ b; };
  if (operation == "min")
    return [](U old, U b, U) { return static_cast<T>(b) < static_cast<T>(old) ? b : old; };
  if (operation == "max")
    return [](U old, U b, U) { return static_cast<T>(b) > static_cast<T>(old) ? b : old; };
  if (operation == "inc") return [](U old, U b, U) { return old >= b ? 0 : old + 1; };
  if (operation == "dec") return [](U old, U b, U) { return old == 0 || old > b ? b : old - 1; };
  if (operation == "cas") return [](U old, U b, U c) { return old == b ? c : old; };
  return [](U, U b, U) { return b; };
}

template <typename Format>
uint64_t add_small_floats(uint64_t old, uint64_t b, uint64_t /*c*/) {
  auto sum = [&](int shift) {
    return Format::narrow(double{Format::widen(old >> shift)} + Format::widen(b >> shift)) << shift;
  };
  return sum(0) | sum(16);
}

template <bool Flushes>
uint64_t add_singles(uint64_t old, uint64_t b, uint64_t /*c*/) {
  auto flush = [](float x) {
    return Flushes && std::abs(x) < std::numeric_limits<float>::min() ? x * 0 : x;
  };
  auto read = [&](uint32_t bits) { return flush(std::bit_cast<float>(bits)); };
  return std::bit_cast<uint32_t>(flush(read(old) + read(b)));
}

uint64_t add_doubles(uint64_t old, uint64_t b, uint64_t /*c*/) {
  return std::bit_cast<uint64_t>(std::bit_cast<double>(old) + std::bit_cast<double>(b));
}

Update update_for(Instruction& in, std::string_view operation, Type type, Space space) {
  if (type.bits < 16 || type.bits > 64) refuse("the opcode does not take this type");
  if (type.is_integer()) {
    if (!type.is_signed()) return integer_update<uint64_t>(operation);
    return type.bits == 64 ? integer_update<int64_t>(operation)
                           : integer_update<int32_t>(operation);
  }
  if (operation != "add") refuse("only a sum takes a floating-point type");
  if (type == f64) return add_doubles;
  // Global memory has adders of its own, which flush subnormal numbers.
  if (type == f32) return space == Space::Shared ? add_singles<false> : add_singles<true>;
  in.require({"noftz"});
  return type.element() == f16 ? add_small_floats<Half> : add_small_floats<BrainFloat>;
}

void atomic(Instruction& in) {
  using Role = Instruction::Role;
  in.take_ordering();
  std::string_view operation =
      in.require({"add", "and", "or", "xor", "min", "max", "inc", "dec", "cas", "exch"});
  Space space = in.take_space();
  if (space != Space::Generic && space != Space::Global && space != Space::Shared) {
    refuse("an atomic operation must be in global or shared memory");
  }
  int count = in.take_vector_length();
  Type type = in.take_type();
  Update update = update_for(in, operation, type, space);
  size_t at = in.opcode() == "atom" ? 1 : 0;
  Address address = in.address(at, space, count * type.bytes());
  std::vector<Value> b = in.vector(at + 1, type, count, Role::Source);
  Value c = operation == "cas" ? in.source(at + 2, type) : in.constant(0);
  std::vector<Value> results =
      at == 1 ? in.vector(0, type, count, Role::Target) : std::vector<Value>();

  in.builder.append({[=](Warp& warp, const Step&, Mask lanes) {
    size_t bytes = type.bytes();
    uint64_t used_bits = ~uint64_t{0} >> (64 - type.bits);
    PerLane<std::byte*> data = locate(warp, lanes, address.evaluate(warp),
                                      {address.space, count * type.bytes(), Use::Atomic});
    for_each_lane(lanes, [&](int lane) {
      for (int i = 0; i < count; ++i) {
        uint64_t old = 0;
        std::memcpy(&old, data[lane] + i * bytes, bytes);
        uint64_t updated = update(old, warp.get(b[i], lane) & used_bits, warp.get(c, lane));
        std::memcpy(data[lane] + i * bytes, &updated, bytes);
        if (!results.empty()) warp.set(results[i], lane, old);
      }
    });
  }});
}

}  // namespace

Rules atomic_rules() { return {{"atom", atomic}, {"red", atomic}}; }

}  // namespace simulator
