#include <algorithm>

#include "tests/backends/cuda/simulator/tests/gpu.h"
#include "tests/backends/cuda/simulator/tests/opcode_table.h"

namespace simulator {
namespace {

using IntegerOpcodes = Gpu;
using I = Integer;

constexpr std::array integer_types{"s16", "u16", "s32", "u32", "s64", "u64"};

// A negative number has ones without end.
int bit_of(I value, I position) {
  return static_cast<int>(value >> std::min<I>(position, 127) & 1);
}

I from_bits(int count, const std::function<int(int)>& bit) {
  I value = 0;
  for (int i = 0; i < count; ++i) value |= I{bit(i)} << i;
  return value;
}

I product(I a, I b) { return static_cast<I>(static_cast<__uint128_t>(a) * b); }

TEST_F(IntegerOpcodes, arithmetic) {
  OpcodeTable table;
  for (std::string t : integer_types) {
    int bits = width_of(t);
    auto is_defined = [=](I a, I b) { return b != 0 && a / b != I{1} << (bits - 1); };
    table.add("add." + t, {t, t, t}, [](I a, I b, I, I) { return a + b; });
    table.add("sub." + t, {t, t, t}, [](I a, I b, I, I) { return a - b; });
    table.add("min." + t, {t, t, t}, [](I a, I b, I, I) { return std::min(a, b); });
    table.add("max." + t, {t, t, t}, [](I a, I b, I, I) { return std::max(a, b); });
    table.add("mul.lo." + t, {t, t, t}, [](I a, I b, I, I) { return product(a, b); });
    table.add("mul.hi." + t, {t, t, t}, [=](I a, I b, I, I) { return product(a, b) >> bits; });
    table.add("mad.lo." + t, {t, t, t, t}, [](I a, I b, I c, I) { return product(a, b) + c; });
    table.add("mad.hi." + t, {t, t, t, t},
              [=](I a, I b, I c, I) { return (product(a, b) >> bits) + c; });
    table.add("sad." + t, {t, t, t, t},
              [](I a, I b, I c, I) { return c + std::max(a - b, b - a); });
    table.add("div." + t, {t, t, t}, [=](I a, I b, I, I) {
      return is_defined(a, b) ? std::optional(a / b) : std::nullopt;
    });
    table.add("rem." + t, {t, t, t}, [=](I a, I b, I, I) {
      return is_defined(a, b) ? std::optional(a % b) : std::nullopt;
    });
    if (bits < 64) {
      std::string wide = concat(t.substr(0, 1), 2 * bits);
      table.add("mul.wide." + t, {wide, t, t}, [](I a, I b, I, I) { return a * b; });
      table.add("mad.wide." + t, {wide, t, t, wide}, [](I a, I b, I c, I) { return a * b + c; });
    }
    if (t[0] == 's') {
      table.add("neg." + t, {t, t}, [](I a, I, I, I) { return -a; });
      table.add("abs." + t, {t, t}, [](I a, I, I, I) { return std::max(a, -a); });
    }
  }
  for (std::string t : {"s16x2", "u16x2"}) {
    table.add("add." + t, {t, t, t}, [](I a, I b, I, I) { return a + b; });
    table.add("min." + t, {t, t, t}, [](I a, I b, I, I) { return std::min(a, b); });
  }
  table.add("sub.sat.s32", {"s32", "s32", "s32"},
            [](I a, I b, I, I) { return std::clamp<I>(a - b, INT32_MIN, INT32_MAX); });
  table.add("min.relu.s32", {"s32", "s32", "s32"},
            [](I a, I b, I, I) { return std::max<I>(std::min(a, b), 0); });
  table.check();
}

TEST_F(IntegerOpcodes, carries) {
  OpcodeTable table;
  for (std::string t : {"u32", "u64"}) {
    int bits = width_of(t);
    std::vector types(5, t);
    table.add(concat("add.cc.", t, " d, a, b; addc.cc.", t, " d, c, e; addc.", t, " d, d, 0;"),
              types, [=](I a, I b, I c, I e) {
                I sum = c + e + ((a + b) >> bits);
                return sum + (sum >> bits);
              });
    table.add(concat("sub.cc.", t, " d, a, b; subc.cc.", t, " d, c, e; subc.", t, " d, d, 0;"),
              types, [=](I a, I b, I c, I e) {
                I difference = c - e - (a < b);
                return difference - (difference < 0);
              });
    table.add(concat("mad.lo.cc.", t, " d, a, b, c; madc.hi.", t, " d, a, b, e;"), types,
              [=](I a, I b, I c, I e) { return ((product(a, b) + c) >> bits) + e; });
  }
  table.check();
}

TEST_F(IntegerOpcodes, logic_and_shifts) {
  OpcodeTable table;
  for (std::string t : {"pred", "b16", "b32", "b64"}) {
    table.add("and." + t, {t, t, t}, [](I a, I b, I, I) { return a & b; });
    table.add("or." + t, {t, t, t}, [](I a, I b, I, I) { return a | b; });
    table.add("xor." + t, {t, t, t}, [](I a, I b, I, I) { return a ^ b; });
    table.add("not." + t, {t, t}, [](I a, I, I, I) { return ~a; });
    if (t == "pred") continue;
    table.add("shl." + t, {t, t, "count"}, [](I a, I n, I, I) { return a << std::min<I>(n, 64); });
    table.add("selp." + t, {t, t, t, "pred"}, [](I a, I b, I c, I) { return c ? a : b; });
  }
  for (std::string t : integer_types) {
    table.add("shr." + t, {t, t, "count"}, [](I a, I n, I, I) { return a >> std::min<I>(n, 64); });
  }
  for (bool wraps : {false, true}) {
    std::string mode = wraps ? "wrap" : "clamp";
    auto limit = [=](I n) { return wraps ? n % 32 : std::min<I>(n, 32); };
    table.add("shf.l." + mode + ".b32", {"b32", "b32", "b32", "count"},
              [=](I a, I b, I n, I) { return (b << 32 | a) << limit(n) >> 32; });
    table.add("shf.r." + mode + ".b32", {"b32", "b32", "b32", "count"},
              [=](I a, I b, I n, I) { return (b << 32 | a) >> limit(n); });
    table.add("szext." + mode + ".s32", {"s32", "s32", "count"}, [=](I a, I n, I, I) {
      return limit(n) == 0
                 ? 0
                 : from_bits(32, [&](I i) { return bit_of(a, std::min(i, limit(n) - 1)); });
    });
  }
  table.add("lop3.b32 d, a, b, c, 0x1a;", {"b32", "b32", "b32", "b32"},
            [](I a, I b, I c, I) { return ((a & b) | c) ^ a; });
  table.check();
}

TEST_F(IntegerOpcodes, bit_fields) {
  OpcodeTable table;
  for (int bits : {32, 64}) {
    std::string t = concat("b", bits);
    auto length = [](I a) { return std::bit_width(static_cast<uint64_t>(a < 0 ? ~a : a)); };
    table.add("popc." + t, {"u32", t},
              [](I a, I, I, I) { return std::popcount(static_cast<uint64_t>(a)); });
    table.add("clz." + t, {"u32", t}, [=](I a, I, I, I) { return bits - length(a); });
    table.add("brev." + t, {t, t}, [=](I a, I, I, I) {
      return from_bits(bits, [&](int i) { return bit_of(a, bits - 1 - i); });
    });
    table.add("bfi." + t, {t, t, t, "count", "count"}, [=](I a, I b, I start, I count) {
      return from_bits(bits, [&](int i) {
        return i >= start && i < start + count ? bit_of(a, i - start) : bit_of(b, i);
      });
    });
    for (const std::string& n : {concat("s", bits), concat("u", bits)}) {
      table.add("bfind." + n, {"u32", n}, [=](I a, I, I, I) { return length(a) - 1; });
      table.add("bfind.shiftamt." + n, {"u32", n},
                [=](I a, I, I, I) { return length(a) == 0 ? -1 : bits - length(a); });
      table.add("bfe." + n, {n, n, "count", "count"}, [=](I a, I start, I count, I) {
        int fill = n[0] == 's' && count > 0 ? bit_of(a, start + count - 1) : 0;
        return from_bits(bits, [&](int i) { return i < count ? bit_of(a, start + i) : fill; });
      });
    }
  }
  table.add("prmt.b32", {"b32", "b32", "b32", "b32"}, [](I a, I b, I c, I) {
    return from_bits(32, [&](int i) {
      I selector = c >> i / 8 * 4;
      return bit_of(b << 32 | a, (selector & 7) * 8 + (selector & 8 ? 7 : i % 8));
    });
  });
  table.add("mov.b64 d, {a, b};", {"b64", "b32", "b32"},
            [](I a, I b, I, I) { return b << 32 | a; });
  table.add("mov.b64 d, {a, b, c, e};", {"b64", "b16", "b16", "b16", "b16"},
            [](I a, I b, I c, I e) { return e << 48 | c << 32 | b << 16 | a; });
  table.add("mov.b32 {_, d}, a;", {"b16", "b32"}, [](I a, I, I, I) { return a >> 16; });
  table.add("mov.b64 {r0, d}, a;", {"b32", "b64"}, [](I a, I, I, I) { return a >> 32; });
  table.check();
}

TEST_F(IntegerOpcodes, comparisons) {
  OpcodeTable table;
  for (std::string t : integer_types) {
    std::vector<std::string> types{"pred", t, t};
    table.add("setp.eq." + t, types, [](I a, I b, I, I) { return a == b; });
    table.add("setp.ne." + t, types, [](I a, I b, I, I) { return a != b; });
    table.add("setp.lt." + t, types, [](I a, I b, I, I) { return a < b; });
    table.add("setp.le." + t, types, [](I a, I b, I, I) { return a <= b; });
    table.add("setp.gt." + t, types, [](I a, I b, I, I) { return a > b; });
    table.add("setp.ge." + t, types, [](I a, I b, I, I) { return a >= b; });
    table.add("setp.eq." + t + " d, a, -2;", types,
              [=](I a, I, I, I) { return (a + 2) % (I{1} << width_of(t)) == 0; });
  }
  std::vector<std::string> types{"pred", "u32", "u32", "pred"};
  table.add("setp.lo.and.u32", types, [](I a, I b, I c, I) { return a < b && c; });
  table.add("setp.hs.xor.u32", types, [](I a, I b, I c, I) { return (a >= b) ^ c; });
  table.add("setp.hi.or.u32 p0|d, a, b, !c;", types, [](I a, I b, I c, I) { return a <= b || !c; });
  table.check();
}

TEST_F(IntegerOpcodes, conversions) {
  OpcodeTable table;
  std::vector<std::string> types(integer_types.begin(), integer_types.end());
  types.insert(types.end(), {"s8", "u8"});
  auto range = [](const std::string& t) {
    I size = I{1} << width_of(t);
    return t[0] == 's' ? std::pair(-size / 2, size / 2 - 1) : std::pair(I{0}, size - 1);
  };
  for (const std::string& to : types) {
    auto [least, most] = range(to);
    for (const std::string& from : types) {
      table.add(concat("cvt.", to, ".", from), {to, from}, [](I a, I, I, I) { return a; });
      if (least <= range(from).first && most >= range(from).second) continue;
      table.add(concat("cvt.sat.", to, ".", from), {to, from},
                [=](I a, I, I, I) { return std::clamp(a, least, most); });
    }
  }
  // A register may be wider than the type, at either end.
  table.add("cvt.s64.s8", {"s64", "b64"}, [](I a, I, I, I) { return static_cast<int8_t>(a); });
  table.add("cvt.s16.u32", {"s64", "u32"}, [](I a, I, I, I) { return static_cast<int16_t>(a); });
  table.add("ld.s8 d, [in_t];", {"s64", "s8"}, [](I a, I, I, I) { return a; });
  table.add("ld.u16 d, [in_t];", {"u32", "u16"}, [](I a, I, I, I) { return a; });
  table.check();
}

// Each thread updates a word of its own, which begins as `a`.
TEST_F(IntegerOpcodes, atomics) {
  OpcodeTable table;
  auto add = [&](const std::string& operation, const std::string& t, const IntegerOracle& oracle) {
    std::string update =
        concat("atom.", operation, ".", t, " d, [in_t], b", operation == "cas" ? ", c;" : ";");
    table.add(concat(update, " ld.b", width_of(t), " d, [in_t];"), {t, t, t, t}, oracle);
    table.add(update, {t, t, t, t}, [](I a, I, I, I) { return a; });
  };
  for (std::string t : {"s32", "u32", "s64", "u64"}) {
    add("min", t, [](I a, I b, I, I) { return std::min(a, b); });
    add("max", t, [](I a, I b, I, I) { return std::max(a, b); });
    if (t != "s64") add("add", t, [](I a, I b, I, I) { return a + b; });
  }
  for (std::string t : {"b32", "b64"}) {
    add("and", t, [](I a, I b, I, I) { return a & b; });
    add("or", t, [](I a, I b, I, I) { return a | b; });
    add("xor", t, [](I a, I b, I, I) { return a ^ b; });
    add("exch", t, [](I, I b, I, I) { return b; });
  }
  for (std::string t : {"b16", "b32", "b64"}) {
    add("cas", t, [](I a, I b, I c, I) { return a == b ? c : a; });
  }
  add("inc", "u32", [](I a, I b, I, I) { return a >= b ? 0 : a + 1; });
  add("dec", "u32", [](I a, I b, I, I) { return a == 0 || a > b ? b : a - 1; });
  table.check();
}

}  // namespace
}  // namespace simulator
