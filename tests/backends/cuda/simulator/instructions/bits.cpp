// Logic, shifts and bit fields.

#include <algorithm>

#include "tests/backends/cuda/simulator/instructions/instruction.h"

namespace simulator {
namespace {

template <typename T>
constexpr uint32_t width_of = sizeof(T) * 8;

template <typename T>
T low_bits(uint32_t count) {
  return count >= width_of<T> ? ~T{0} : (T{1} << count) - 1;
}

void logic(Instruction& in) {
  Type type = in.take_type();
  Value a = in.raw(in.operand(1), type);
  Value b = in.opcode() == "not" ? in.constant(type == pred ? 1 : -1, type.bits == 64)
                                 : in.raw(in.operand(2), type);
  in.finish(type, with_bits(type, [&]<typename T>(T) {
              if (in.opcode() == "and") return in.map([](T x, T y) { return x & y; }, a, b);
              if (in.opcode() == "or") return in.map([](T x, T y) { return x | y; }, a, b);
              return in.map([](T x, T y) { return x ^ y; }, a, b);
            }));
}

void logic_by_table(Instruction& in) {
  auto look_up = [](uint32_t a, uint32_t b, uint32_t c, uint32_t table) {
    uint32_t result = 0;
    for (int row = 0; row < 8; ++row) {
      if (table >> row & 1) result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
    }
    return result;
  };
  Type type = in.take_type();
  in.finish(type, in.map(look_up, in.source(1, type), in.source(2, type), in.source(3, type),
                         in.source(4, b32)));
}

// A count past the width acts as the width.
void shift(Instruction& in) {
  Type type = in.take_type();
  Value a = in.source(1, type), count = in.source(2, b32);
  in.finish(
      type, with_bits(type, [&]<typename T>(T) {
        if (in.opcode() == "shl") {
          return in.map([](T x, uint32_t n) { return n < width_of<T> ? x << n : 0; }, a, count);
        }
        if (!type.is_signed()) {
          return in.map([](T x, uint32_t n) { return n < width_of<T> ? x >> n : 0; }, a, count);
        }
        using Signed = std::make_signed_t<T>;
        return in.map([](Signed x, uint32_t n) { return x >> std::min(n, width_of<T> - 1); }, a,
                      count);
      }));
}

// A count of bits, as `.clamp` or `.wrap` limits it.
Value limited_count(Instruction& in, size_t index) {
  Value count = in.source(index, b32);
  return in.require({"clamp", "wrap"}) == "wrap"
             ? in.map([](uint32_t n) { return n & 31; }, count)
             : in.map([](uint32_t n) { return std::min(n, 32U); }, count);
}

void funnel_shift(Instruction& in) {
  Type type = in.take_type();
  Value count = limited_count(in, 3);
  if (in.require({"l", "r"}) == "l") count = in.map([](uint32_t n) { return 32 - n; }, count);
  auto shift_right = [](uint32_t low, uint32_t high, uint32_t n) -> uint32_t {
    return (uint64_t{high} << 32 | low) >> n;
  };
  in.finish(type, in.map(shift_right, in.source(1, type), in.source(2, type), count));
}

void count_bits(Instruction& in) {
  Type type = in.take_type();
  Value a = in.source(1, type);
  in.finish(b32, with_bits(type, [&]<typename T>(T) {
              return in.opcode() == "popc" ? in.map([](T x) { return std::popcount(x); }, a)
                                           : in.map([](T x) { return std::countl_zero(x); }, a);
            }));
}

void find_highest_bit(Instruction& in) {
  Type type = in.take_type();
  Value as_shift = in.constant(in.take("shiftamt"));
  in.finish(b32, with_integer(type, [&]<typename T>(T) {
              auto find = [](T x, bool gives_shift) -> int32_t {
                std::make_unsigned_t<T> bits = std::cmp_less(x, 0) ? ~x : x;
                int zeros = std::countl_zero(bits);
                return bits == 0 ? -1 : gives_shift ? zeros : width_of<T> - 1 - zeros;
              };
              return in.map(find, in.source(1, type), as_shift);
            }));
}

void reverse_bits(Instruction& in) {
  Type type = in.take_type();
  in.finish(type, with_bits(type, [&]<typename T>(T) {
              auto reverse = [](T x) {
                T result = 0;
                for (uint32_t i = 0; i < width_of<T>; ++i, x >>= 1) result = result << 1 | (x & 1);
                return result;
              };
              return in.map(reverse, in.source(1, type));
            }));
}

// Bits past the top of the source, and those above the field, are copies of the sign or zeros.
Value field_of(Instruction& in, Type type, Value source, Value position, Value length) {
  return with_integer(type, [&]<typename T>(T) {
    auto extract = [](T x, uint32_t start, uint32_t count) -> T {
      start &= 0xff;
      count = std::min(count & 0xff, width_of<T>);
      if (count == 0 || (!std::is_signed_v<T> && start >= width_of<T>)) return 0;
      uint32_t spare = width_of<T> - count;
      return x >> std::min(start, width_of<T> - 1) << spare >> spare;
    };
    return in.map(extract, source, position, length);
  });
}

void extract_field(Instruction& in) {
  Type type = in.take_type();
  in.finish(type, field_of(in, type, in.source(1, type), in.source(2, b32), in.source(3, b32)));
}

void extend_field(Instruction& in) {
  Type type = in.take_type();
  in.finish(type, field_of(in, type, in.source(1, type), in.constant(0), limited_count(in, 2)));
}

void insert_field(Instruction& in) {
  Type type = in.take_type();
  in.finish(type, with_bits(type, [&]<typename T>(T) {
              auto insert = [](T field, T into, uint32_t start, uint32_t count) -> T {
                start &= 0xff;
                if (start >= width_of<T>) return into;
                T mask = low_bits<T>(count & 0xff) << start;
                return (into & ~mask) | (field << start & mask);
              };
              return in.map(insert, in.source(1, type), in.source(2, type), in.source(3, b32),
                            in.source(4, b32));
            }));
}

void permute_bytes(Instruction& in) {
  auto permute = [](uint32_t a, uint32_t b, uint32_t selectors) {
    uint32_t result = 0;
    for (int i = 0; i < 4; ++i, selectors >>= 4) {
      uint32_t byte = (selectors & 4 ? b : a) >> (selectors & 3) * 8 & 0xff;
      if (selectors & 8) byte = byte & 0x80 ? 0xff : 0;
      result |= byte << i * 8;
    }
    return result;
  };
  Type type = in.take_type();
  in.finish(type, in.map(permute, in.source(1, type), in.source(2, type), in.source(3, type)));
}

}  // namespace

Rules bit_rules() {
  return {{"and", logic},          {"or", logic},
          {"xor", logic},          {"not", logic},
          {"shl", shift},          {"shr", shift},
          {"shf", funnel_shift},   {"lop3", logic_by_table},
          {"popc", count_bits},    {"clz", count_bits},
          {"brev", reverse_bits},  {"bfind", find_highest_bit},
          {"bfe", extract_field},  {"bfi", insert_field},
          {"szext", extend_field}, {"prmt", permute_bytes}};
}

}  // namespace simulator
