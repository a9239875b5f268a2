#include <algorithm>
#include <cfloat>
#include <cmath>
#include <map>

#include "tests/backends/cuda/simulator/tests/gpu.h"
#include "tests/backends/cuda/simulator/tests/opcode_table.h"

namespace simulator {
namespace {

using FloatOpcodes = Gpu;
using R = Real;

constexpr std::array scalar_floats{"f16", "bf16", "f32", "f64"};
constexpr std::array small_floats{"f16", "bf16", "f16x2", "bf16x2"};
constexpr auto roundings = std::to_array<std::pair<const char*, int>>(
    {{"rn", FE_TONEAREST}, {"rz", FE_TOWARDZERO}, {"rm", FE_DOWNWARD}, {"rp", FE_UPWARD}});

template <typename T>
T as(R x) {
  return static_cast<T>(x);
}

R flushed(R x) { return std::abs(x) < FLT_MIN ? std::copysign(0, x) : x; }
R saturated(R x) { return x > 0 ? std::min<R>(x, 1) : 0; }
std::optional<R> only_if(bool is_defined, R x) {
  return is_defined ? std::optional(x) : std::nullopt;
}

template <typename T>
void add_rounded_arithmetic(OpcodeTable& table, const std::string& t) {
  for (const auto& [mode, rounding] : roundings) {
    auto add = [&](const char* opcode, int operands, const RealOracle& oracle) {
      table.add(concat(opcode, ".", mode, ".", t), std::vector(operands + 1, t), oracle).rounding =
          rounding;
    };
    add("add", 2, [](R a, R b, R) { return as<T>(a) + as<T>(b); });
    add("sub", 2, [](R a, R b, R) { return as<T>(a) - as<T>(b); });
    add("mul", 2, [](R a, R b, R) { return as<T>(a) * as<T>(b); });
    add("div", 2, [](R a, R b, R) { return as<T>(a) / as<T>(b); });
    add("fma", 3, [](R a, R b, R c) { return std::fma(as<T>(a), as<T>(b), as<T>(c)); });
    add("rcp", 1, [](R a, R, R) { return 1 / as<T>(a); });
    add("sqrt", 1, [](R a, R, R) { return std::sqrt(as<T>(a)); });
  }
}

TEST_F(FloatOpcodes, arithmetic_in_each_rounding_mode) {
  OpcodeTable table;
  add_rounded_arithmetic<float>(table, "f32");
  add_rounded_arithmetic<double>(table, "f64");
  std::vector<std::string> types(3, "f32");
  table.add("add.ftz.f32", types,
            [](R a, R b, R) { return flushed(as<float>(flushed(a)) + as<float>(flushed(b))); });
  table.add("add.sat.f32", types,
            [](R a, R b, R) { return only_if(a != 0, saturated(as<float>(a) + as<float>(b))); });
  table.check();
}

// The exact value if a double holds it, and otherwise one between the same two doubles.
R between_doubles(double a, double b, double c) {
  std::fesetround(FE_DOWNWARD);
  R below = std::fma(a, b, c);
  std::fesetround(FE_UPWARD);
  R above = std::fma(a, b, c);
  std::fesetround(FE_TONEAREST);
  return (below + above) / 2;
}

TEST_F(FloatOpcodes, arithmetic_of_16_bits) {
  OpcodeTable table;
  for (std::string t : small_floats) {
    table.add("add.rn." + t, {t, t, t}, [](R a, R b, R) { return a + b; });
    table.add("sub.rn." + t, {t, t, t}, [](R a, R b, R) { return a - b; });
    table.add("mul.rn." + t, {t, t, t}, [](R a, R b, R) { return a * b; });
    table.add("fma.rn." + t, {t, t, t, t}, [](R a, R b, R c) { return between_doubles(a, b, c); });
    table.add("fma.rn.relu." + t, {t, t, t, t}, [](R a, R b, R c) {
      R sum = between_doubles(a, b, c);
      return only_if(!(std::abs(sum) < 1e-7), sum < 0 ? 0 : sum);
    });
    table.add(concat("atom.add.noftz.", t, " d, [in_t], b; ld.b", width_of(t), " d, [in_t];"),
              {t, t, t}, [](R a, R b, R) { return a + b; });
  }
  // The product is a tie, which an addend far below its last place decides.
  table.add("mov.b16 h0, 0x3f81; mov.b16 h1, 0x3fc0; fma.rn.bf16 d, h0, h1, a;", {"bf16", "bf16"},
            [](R a, R, R) { return between_doubles(0x1.02p0, 1.5, a); });
  table.check();
}

TEST_F(FloatOpcodes, atomic_sums) {
  OpcodeTable table;
  table.add("red.global.add.f64 [in_t], b; ld.b64 d, [in_t];", {"f64", "f64", "f64"},
            [](R a, R b, R) { return as<double>(a) + as<double>(b); });
  table.add("red.global.add.f32 [in_t], b; ld.b32 d, [in_t];", {"f32", "f32", "f32"},
            [](R a, R b, R) { return flushed(as<float>(flushed(a)) + as<float>(flushed(b))); });
  table.add(R"(.shared .b32 sums[1024]; mov.u32 r0, sums; mad.lo.u32 r0, t, 4, r0;
               st.shared.b32 [r0], a; red.shared.add.f32 [r0], b; ld.shared.b32 d, [r0];)",
            {"f32", "f32", "f32"}, [](R a, R b, R) { return as<float>(a) + as<float>(b); });
  table.check();
}

R smaller(R a, R b) { return a == b && std::signbit(b) ? b : a == b ? a : std::fmin(a, b); }

TEST_F(FloatOpcodes, signs_and_extremes) {
  OpcodeTable table;
  for (std::string t : {"f16", "bf16", "f16x2", "bf16x2", "f32", "f64"}) {
    table.add("neg." + t, {t, t}, [](R a, R, R) { return -a; });
    table.add("abs." + t, {t, t}, [](R a, R, R) { return std::abs(a); });
    table.add("min." + t, {t, t, t}, [](R a, R b, R) { return smaller(a, b); });
    table.add("max." + t, {t, t, t}, [](R a, R b, R) { return -smaller(-a, -b); });
    if (t == "f64") continue;
    table.add("min.NaN." + t, {t, t, t},
              [](R a, R b, R) { return std::isunordered(a, b) ? NAN : smaller(a, b); });
    table.add("max.NaN." + t, {t, t, t},
              [](R a, R b, R) { return std::isunordered(a, b) ? NAN : -smaller(-a, -b); });
  }
  for (std::string t : {"f32", "f64"}) {
    table.add("copysign." + t, {t, t, t},
              [](R a, R b, R) { return only_if(!std::isnan(a), std::copysign(b, a)); });
  }
  table.check();
}

TEST_F(FloatOpcodes, comparisons) {
  OpcodeTable table;
  std::map<std::string, std::function<bool(R, R)>> relations{
      {"eq", std::equal_to()},   {"ne", std::not_equal_to()}, {"lt", std::less()},
      {"le", std::less_equal()}, {"gt", std::greater()},      {"ge", std::greater_equal()}};
  for (std::string t : scalar_floats) {
    std::vector<std::string> types{"pred", t, t};
    for (const auto& [name, holds] : relations) {
      table.add(concat("setp.", name, ".", t), types,
                [=](R a, R b, R) { return !std::isunordered(a, b) && holds(a, b); });
      table.add(concat("setp.", name, "u.", t), types,
                [=](R a, R b, R) { return std::isunordered(a, b) || holds(a, b); });
    }
    table.add("setp.nan." + t, types, [](R a, R b, R) { return std::isunordered(a, b); });
    table.add("setp.num." + t, types, [](R a, R b, R) { return !std::isunordered(a, b); });
  }
  table.add(
      "setp.lt.f16x2 p0|p1, a, b; selp.b16 h0, 1, 0, p0; selp.b16 h1, 1, 0, p1; mov.b32 d, {h0, "
      "h1};",
      {"u16x2", "f16x2", "f16x2"}, [](R a, R b, R) { return a < b; });
  table.add("setp.eq.ftz.f32", {"pred", "f32", "f32"},
            [](R a, R b, R) { return flushed(a) == flushed(b); });
  table.add("testp.finite.f64", {"pred", "f64"}, [](R a, R, R) { return std::isfinite(a); });
  table.add("testp.infinite.f32", {"pred", "f32"}, [](R a, R, R) { return std::isinf(a); });
  table.add("testp.normal.f32", {"pred", "f32"},
            [](R a, R, R) { return std::isnormal(as<float>(a)) || a == 0; });
  table.check();
}

// The bounds are those of the PTX manual, in the ranges for which it gives them.
TEST_F(FloatOpcodes, approximations) {
  OpcodeTable table;
  auto add = [&](const std::string& opcode, R relative, R absolute, const RealOracle& oracle) {
    std::string t = opcode.substr(opcode.rfind('.') + 1);
    OpcodeCase& added =
        table.add(opcode, std::vector(opcode.starts_with("div") ? 3 : 2, t), oracle);
    added.relative_error = relative;
    added.absolute_error = absolute;
  };
  auto is_moderate = [](R x) { return std::abs(x) > 1e-15 && std::abs(x) < 1e15; };
  constexpr R ulp = 0x1.01p-23, tiny = 0x1p-147;
  add("rcp.approx.f32", ulp, tiny, [](R a, R, R) { return 1 / a; });
  add("rcp.approx.ftz.f32", ulp, 0, [](R a, R, R) { return flushed(1 / flushed(a)); });
  add("sqrt.approx.f32", 2 * ulp, 0, [](R a, R, R) { return std::sqrt(a); });
  add("rsqrt.approx.f32", 2 * ulp, 0, [](R a, R, R) { return 1 / std::sqrt(a); });
  add("rsqrt.approx.ftz.f32", 2 * ulp, 0, [](R a, R, R) { return 1 / std::sqrt(flushed(a)); });
  add("ex2.approx.f32", 2 * ulp, tiny, [](R a, R, R) { return std::exp2(a); });
  add("ex2.approx.ftz.f32", 2 * ulp, 0, [](R a, R, R) { return flushed(std::exp2(a)); });
  add("lg2.approx.f32", 2 * ulp, 0x1p-22, [](R a, R, R) { return std::log2(a); });
  add("sin.approx.f32", 0, 0x1p-20,
      [](R a, R, R) { return only_if(std::abs(a) < 6, std::sin(a)); });
  add("cos.approx.f32", 0, 0x1p-20,
      [](R a, R, R) { return only_if(std::abs(a) < 6, std::cos(a)); });
  add("tanh.approx.f32", 0x1p-11, 0, [](R a, R, R) { return std::tanh(a); });
  add("div.full.f32", 2 * ulp, tiny, [](R a, R b, R) { return a / b; });
  add("div.approx.f32", 2 * ulp, 0,
      [=](R a, R b, R) { return only_if(is_moderate(a) && is_moderate(b), a / b); });
  add("rcp.approx.ftz.f64", 0x1p-18, 0, [=](R a, R, R) { return only_if(is_moderate(a), 1 / a); });
  add("rsqrt.approx.ftz.f64", 0x1p-18, 0,
      [=](R a, R, R) { return only_if(is_moderate(a), 1 / std::sqrt(a)); });
  add("rsqrt.approx.f64", 0x1p-50, 0, [](R a, R, R) { return 1 / std::sqrt(a); });
  add("ex2.approx.f16x2", 0x1p-9, 0x1p-23, [](R a, R, R) { return std::exp2(a); });
  add("tanh.approx.bf16", 0, 0x1p-7, [](R a, R, R) { return std::tanh(a); });
  table.check();
}

TEST_F(FloatOpcodes, conversions_between_floats) {
  OpcodeTable table;
  auto same = [](R a, R, R) { return a; };
  for (std::string from : scalar_floats) {
    for (const auto& [mode, rounding] : roundings) {
      table
          .add(concat("cvt.", mode, "i.", from, ".", from), {from, from},
               [](R a, R, R) { return std::nearbyint(a); })
          .rounding = rounding;
    }
    for (std::string to : scalar_floats) {
      if (width_of(to) > width_of(from)) table.add(concat("cvt.", to, ".", from), {to, from}, same);
      if (width_of(to) >= width_of(from)) continue;
      for (const auto& [mode, rounding] : roundings) {
        table.add(concat("cvt.", mode, ".", to, ".", from), {to, from}, same).rounding = rounding;
      }
    }
  }
  table.add("cvt.rn.bf16.f16", {"bf16", "f16"}, same);
  table.add("cvt.rn.f16.bf16", {"f16", "bf16"}, same);
  for (std::string t : {"f16", "bf16"}) {
    table.add("cvt.rn." + t + "x2.f32 r0, a, b; mov.b32 {_, d}, r0;", {t, "f32", "f32"}, same);
    table.add("cvt.rn." + t + "x2.f32 r0, b, a; mov.b32 {d, _}, r0;", {t, "f32", "f32"}, same);
  }
  table.add("cvt.sat.f32.f32", {"f32", "f32"},
            [](R a, R, R) { return only_if(a != 0, saturated(a)); });
  table.add("cvt.ftz.f64.f32", {"f64", "f32"}, [](R a, R, R) { return flushed(a); });
  table.add("cvt.rna.tf32.f32", {"f32", "f32"}, [](R a, R, R) {
    if (!std::isnormal(as<float>(a))) return only_if(false, a);
    return only_if(true,
                   std::scalbn(std::round(std::scalbn(a, 10 - std::ilogb(a))), std::ilogb(a) - 10));
  });
  table.check();
}

TEST_F(FloatOpcodes, conversions_with_integers) {
  OpcodeTable table;
  for (std::string real : scalar_floats) {
    for (std::string integer : {"s8", "u8", "s16", "u16", "s32", "u32", "s64", "u64"}) {
      int bits = width_of(integer);
      if (bits == 8 && real == "bf16") continue;
      R top = std::ldexp(R{1}, bits - 1), least = integer[0] == 's' ? -top : 0;
      R for_nan = real == "f64" || bits == 64 ? top : 0;
      for (const auto& [mode, rounding] : roundings) {
        table
            .add(concat("cvt.", mode, ".", real, ".", integer), {real, integer},
                 [](R a, R, R) { return a; })
            .rounding = rounding;
        table
            .add(concat("cvt.", mode, "i.", integer, ".", real), {integer, real},
                 [=](R a, R, R) {
                   return std::isnan(a) ? for_nan
                                        : std::clamp(std::nearbyint(a), least, least + 2 * top - 1);
                 })
            .rounding = rounding;
      }
    }
  }
  table.check();
}

}  // namespace
}  // namespace simulator
