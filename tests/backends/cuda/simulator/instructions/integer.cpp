// Integer arithmetic. Signed numbers wrap around here, as the library is built with -fwrapv.

#include <algorithm>
#include <limits>

#include "tests/backends/cuda/simulator/instructions/instruction.h"

namespace simulator {
namespace {

template <typename T>
using Doubled =
    std::conditional_t<sizeof(T) == 4, std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>,
                       std::conditional_t<std::is_signed_v<T>, __int128_t, __uint128_t>>;

Type take_integer_type(Instruction& in) {
  Type type = in.take_type();
  if (!type.is_integer() || type.bits < 16 || type.bits > 64) refuse("expected an integer type");
  return type;
}

// Applies `compute` to two sources, or to each pair of their halves.
template <typename Compute>
void integer_binary(Instruction& in, Compute compute) {
  Type type = take_integer_type(in);
  Type element = type.element();
  Value a = in.raw(in.operand(1), type), b = in.raw(in.operand(2), type);
  auto apply = [&](Value x, Value y) {
    return compute(element, in.extend(x, element), in.extend(y, element));
  };
  Value result = apply(a, b);
  if (type.packed) result = in.pack_halves(result, apply(in.upper_half(a), in.upper_half(b)));
  in.finish(type, result);
}

// Adds or subtracts. `addc`, `subc` and `madc` take in the carry flag, and `.cc` sets it.
Value sum_of(Instruction& in, Type type, Value a, Value b) {
  bool subtracts = in.opcode().starts_with("sub");
  if (in.take("sat")) {
    if (type != Type{Type::Kind::Signed, 32}) refuse("only .s32 saturates");
    return in.map(
        [](int32_t x, int32_t y, int32_t sign) -> int32_t {
          using Limits = std::numeric_limits<int32_t>;
          return std::clamp<int64_t>(x + int64_t{y} * sign, Limits::min(), Limits::max());
        },
        a, b, in.constant(subtracts ? -1 : 1));
  }
  bool takes_carry = in.opcode().ends_with('c'), sets_carry = in.take("cc");
  return with_bits(type, [&]<typename T>(T) {
    if (!takes_carry && !sets_carry) {
      return subtracts ? in.map([](T x, T y) { return x - y; }, a, b)
                       : in.map([](T x, T y) { return x + y; }, a, b);
    }
    Value carry = takes_carry ? in.symbols.carry() : in.constant(0);
    Value sum = subtracts ? in.map([](T x, T y, uint32_t c) { return x - y - c; }, a, b, carry)
                          : in.map([](T x, T y, uint32_t c) { return x + y + c; }, a, b, carry);
    if (sets_carry) {
      auto is_less = [](T x, T y, uint32_t or_equal) { return or_equal ? x <= y : x < y; };
      in.builder.assign(in.symbols.carry(),
                        subtracts ? in.map(is_less, a, b, carry) : in.map(is_less, sum, a, carry));
    }
    return sum;
  });
}

void integer_add(Instruction& in) {
  integer_binary(in, [&](Type type, Value a, Value b) { return sum_of(in, type, a, b); });
}

Value product_of(Instruction& in, std::string_view part, Type type, Value a, Value b) {
  if (part == "lo" || type.bits == 16) {
    Value low = with_bits(
        type, [&]<typename T>(T) { return in.map([](T x, T y) { return x * y; }, a, b); });
    return part == "hi" ? in.upper_half(low) : low;
  }
  if (part == "wide") {
    return type.is_signed() ? in.map([](int32_t x, int32_t y) { return int64_t{x} * y; }, a, b)
                            : in.map([](uint32_t x, uint32_t y) { return uint64_t{x} * y; }, a, b);
  }
  return with_integer(type, [&]<typename T>(T) {
    return in.map([](T x, T y) -> T { return Doubled<T>{x} * y >> sizeof(T) * 8; }, a, b);
  });
}

void integer_multiply(Instruction& in) {
  std::string_view part = in.require({"lo", "hi", "wide"});
  Type type = take_integer_type(in);
  Type result_type = part == "wide" ? type.with_bits(type.bits * 2) : type;
  Value result = product_of(in, part, type, in.source(1, type), in.source(2, type));
  if (in.opcode() != "mul") result = sum_of(in, result_type, result, in.source(3, result_type));
  in.finish(result_type, result);
}

// PTX leaves the result of a division by zero open, and does not trap.
void integer_divide(Instruction& in) {
  integer_binary(in, [&](Type type, Value a, Value b) {
    return with_integer(type, [&]<typename T>(T) {
      auto quotient = [](T x, T y) -> T {
        return y == 0 ? ~T{0} : std::is_signed_v<T> && y == ~T{0} ? -x : x / y;
      };
      auto remainder = [](T x, T y) -> T {
        return y == 0 ? ~T{0} : std::is_signed_v<T> && y == ~T{0} ? 0 : x % y;
      };
      return in.opcode() == "div" ? in.map(quotient, a, b) : in.map(remainder, a, b);
    });
  });
}

void integer_extreme(Instruction& in) {
  bool relu = in.take("relu");
  integer_binary(in, [&](Type type, Value a, Value b) {
    return with_integer(type, [&]<typename T>(T) {
      auto larger = [](T x, T y) { return std::max(x, y); };
      Value result = in.opcode() == "max" ? in.map(larger, a, b)
                                          : in.map([](T x, T y) { return std::min(x, y); }, a, b);
      return relu ? in.map(larger, result, in.constant(0)) : result;
    });
  });
}

void integer_sign(Instruction& in) {
  Type type = take_integer_type(in);
  Value a = in.source(1, type);
  in.finish(type, with_bits(type, [&]<typename T>(T) {
              using Signed = std::make_signed_t<T>;
              return in.opcode() == "neg" ? in.map([](T x) { return -x; }, a)
                                          : in.map([](Signed x) { return x < 0 ? -x : x; }, a);
            }));
}

void sum_of_absolute_differences(Instruction& in) {
  Type type = take_integer_type(in);
  in.finish(type, with_integer(type, [&]<typename T>(T) {
              return in.map([](T a, T b, T c) { return c + (a < b ? b - a : a - b); },
                            in.source(1, type), in.source(2, type), in.source(3, type));
            }));
}

}  // namespace

Rules integer_rules() {
  return {{"add", integer_add},       {"addc", integer_add},
          {"sub", integer_add},       {"subc", integer_add},
          {"mul", integer_multiply},  {"mad", integer_multiply},
          {"madc", integer_multiply}, {"div", integer_divide},
          {"rem", integer_divide},    {"min", integer_extreme},
          {"max", integer_extreme},   {"neg", integer_sign},
          {"abs", integer_sign},      {"sad", sum_of_absolute_differences}};
}

}  // namespace simulator
