// `cvt`. The source is first widened exactly, to a double or to an integer of 64 bits.

#include <limits>

#include "tests/backends/cuda/simulator/instructions/floating.h"
#include "tests/backends/cuda/simulator/instructions/small_float.h"

namespace simulator {
namespace {

uint64_t largest_integer(Type type) { return ~uint64_t{0} >> (64 - type.bits + type.is_signed()); }
int64_t smallest_integer(Type type) { return type.is_signed() ? ~largest_integer(type) : 0; }

// Cuts an integer or extends it from 32 bits.
Value resize_integer(Instruction& in, Value value, bool is_signed, bool wide) {
  if (value.wide == wide) return value;
  if (!wide) return in.map([](uint64_t x) { return static_cast<uint32_t>(x); }, value);
  return is_signed ? in.map([](int32_t x) { return int64_t{x}; }, value)
                   : in.map([](uint32_t x) { return uint64_t{x}; }, value);
}

Value saturate_integer(Instruction& in, Type to, Type from, Value value) {
  auto clamp = [](uint64_t x, uint32_t is_signed, int64_t least, uint64_t most) -> uint64_t {
    bool is_negative = is_signed && static_cast<int64_t>(x) < 0;
    return is_negative ? std::max(static_cast<int64_t>(x), least) : std::min(x, most);
  };
  return in.map(clamp, resize_integer(in, value, from.is_signed(), true),
                in.constant(from.is_signed()), in.constant(smallest_integer(to), true),
                in.constant(largest_integer(to), true));
}

Value round_to_integral(Instruction& in, std::string_view mode, Value value) {
  if (mode == "rzi") return in.map([](double x) { return std::trunc(x); }, value);
  if (mode == "rmi") return in.map([](double x) { return std::floor(x); }, value);
  if (mode == "rpi") return in.map([](double x) { return std::ceil(x); }, value);
  return in.map([](double x) { return std::nearbyint(x); }, value);
}

// This always saturates.
Value float_to_integer(Instruction& in, Type to, Type from, Value value) {
  uint64_t for_nan = from == f64 || to.bits == 64 ? uint64_t{1} << (to.bits - 1) : 0;
  auto convert = [](double x, int64_t least, uint64_t most, uint64_t nan) -> uint64_t {
    if (std::isnan(x)) return nan;
    if (x <= static_cast<double>(least)) return least;
    if (x >= static_cast<double>(most)) return most;
    return x < 0 ? static_cast<int64_t>(x) : static_cast<uint64_t>(x);
  };
  return in.map(convert, round_to_integral(in, in.require({"rni", "rzi", "rmi", "rpi"}), value),
                in.constant(smallest_integer(to), true), in.constant(largest_integer(to), true),
                in.constant(for_nan, true));
}

Value integer_to_float(Instruction& in, Type to, Type from, Value value) {
  std::string_view mode = in.require({"rn", "rz", "rm", "rp"});
  Value result = with_integer(from, [&]<typename T>(T) {
    if (to == f32) return in.map([](T x) { return static_cast<float>(x); }, value);
    if (to == f64) return in.map([](T x) { return static_cast<double>(x); }, value);
    // The low bits of a long integer are folded into one, so that only the next step rounds.
    auto fold = [](T x) {
      bool is_long = std::abs(static_cast<double>(x)) >= 0x1p52;
      return static_cast<double>(is_long && (x & 0xfff) != 0 ? (x & ~T{0xfff}) | 0x800 : x);
    };
    return narrow_to_small(in, to, in.map(fold, value));
  });
  round_last_step(in, mode);
  return result;
}

Value to_double(Instruction& in, Type from, Value bits, bool flush) {
  Value value = widen_float(in, from, bits, flush && from == f32);
  return value.wide ? value : in.map([](float x) { return double{x}; }, value);
}

Value to_tensor_float(Instruction& in, Value bits) {
  auto round = [](uint32_t x, uint32_t ties_away) -> uint32_t {
    if (std::isnan(std::bit_cast<float>(x))) return 0x7fffe000;
    return (x + 0xfff + (ties_away | (x >> 13 & 1))) & ~0x1fffU;
  };
  return in.map(round, bits, in.constant(in.require({"rna", "rn"}) == "rna"));
}

Value source_of_conversion(Instruction& in, size_t index, Type type) {
  Value value = in.raw(in.operand(index), type, Instruction::Fit::AtLeast);
  return in.extend(resize_integer(in, value, false, type.bits == 64), type);
}

Value float_to_float(Instruction& in, Type to, Type from, bool flush) {
  Type element = to.element();
  bool may_round = element.bits < from.bits;
  std::string_view mode = in.take_any({"rn", "rz", "rm", "rp"});
  if (may_round && mode.empty()) refuse("a rounding modifier is missing");
  std::string_view integral = to == from ? in.take_any({"rni", "rzi", "rmi", "rpi"}) : "";
  std::string_view clamp = in.take_any({"sat", "relu"});
  auto convert = [&](size_t index) {
    Value value = to_double(in, from, source_of_conversion(in, index, from), flush);
    if (!integral.empty()) value = round_to_integral(in, integral, value);
    value = clamp_float(in, clamp, value);
    if (element == f64) return value;
    value = element == f32 ? in.map([](double x) { return static_cast<float>(x); }, value)
                           : narrow_to_small(in, element, value);
    round_last_step(in, mode);
    return flush && element == f32 ? flush_subnormal(in, f32, value) : value;
  };
  return to.packed ? in.pack_halves(convert(2), convert(1)) : convert(1);
}

Value converted(Instruction& in, Type to, Type from) {
  bool flush = in.take("ftz");
  if (to == tf32) return to_tensor_float(in, in.source(1, from));
  if (to.is_float() && from.is_float()) return float_to_float(in, to, from, flush);
  Value value = source_of_conversion(in, 1, from);
  if (to.is_float()) return integer_to_float(in, to, from, value);
  bool saturates = in.take("sat");
  if (from.is_float()) {
    value = float_to_integer(in, to, from, to_double(in, from, value, flush));
  } else if (saturates) {
    value = saturate_integer(in, to, from, value);
  }
  return in.extend(resize_integer(in, value, from.is_signed(), to.bits == 64), to);
}

void convert(Instruction& in) {
  Type to = in.take_type(), from = in.take_type();
  if (from.packed || from == tf32 || from == pred || to == pred || (to.packed && from != f32)) {
    refuse("the opcode does not take these types");
  }
  Value result = converted(in, to, from);
  Value target = in.target(in.operand(0), to, Instruction::Fit::AtLeast);
  in.builder.assign(target, resize_integer(in, result, to.is_signed(), target.wide));
}

}  // namespace

Rules conversion_rules() { return {{"cvt", convert}}; }

}  // namespace simulator
