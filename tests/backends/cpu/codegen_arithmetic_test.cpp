#include <algorithm>
#include <cmath>
#include <limits>

#include "taper/core/loop/op_traits.h"
#include "tests/backends/cpu/kernel_trial.h"

namespace taper::detail::cpu {
namespace {

TAPER_TEST_EACH_ISA(CodegenArithmetic);

constexpr double inf = std::numeric_limits<double>::infinity();

// An odd number of values, so that kernels over them have a tail.
Array special_values(DType type) {
  constexpr std::array floats = {0.0,    -0.0,   1.0,     -1.0,    0.5,  -0.75,      1.5,
                                 2.5,    -3.0,   0.1,     1e-5,    9.25, 88.6,       -89.2,
                                 -100.0, 300.7,  710.2,   65520.0, 3e9,  -1e19,      3e38,
                                 1e-40,  5e-324, 1.7e308, inf,     -inf, double{NAN}};
  constexpr auto integers = std::to_array<int64_t>({0,
                                                    1,
                                                    -1,
                                                    2,
                                                    -2,
                                                    3,
                                                    7,
                                                    -7,
                                                    8,
                                                    15,
                                                    16,
                                                    31,
                                                    32,
                                                    63,
                                                    64,
                                                    127,
                                                    -128,
                                                    32767,
                                                    -32768,
                                                    INT32_MAX,
                                                    INT32_MIN,
                                                    INT64_MAX,
                                                    INT64_MIN,
                                                    0x123456789abcdef,
                                                    (1 << 24) + 1});
  if (is_floating(type)) return array_of(type, floats.size(), [&](int64_t i) { return floats[i]; });
  return array_of_bits(type, integers.size(), [&](int64_t i) { return integers[i]; });
}

bool is_math(Op op) { return (op >= Op::Exp && op <= Op::Atan2) || op == Op::Pow; }

// Applies every instruction that takes `type` to every pair of special values.
void apply_everything(KernelTrial& k, DType type) {
  const int64_t n = special_values(type).size();
  const int32_t values = k.input(special_values(type));
  const SymInt i = k.parallel(n);
  const SymInt j = k.parallel(n);
  const Expr a = k.load(values, j);
  const Expr b = k.load(values, (i + j) % n);
  const auto keep = [&](const Expr& x, Op op) {
    const int ulps = is_math(op) ? 3 : 0;
    k.store(k.output(x.type(), n * n, std::string(name_of(op)), ulps), i * n + j, x);
  };
  for (Op op = Op::Neg; is_arithmetic(op); op = static_cast<Op>(static_cast<int>(op) + 1)) {
    if (!accepts(op, compute_dtype(type))) continue;
    // LLVM may move arithmetic between a widening and a narrowing into the 16-bit type.
    const Expr x = cast(a, compute_dtype(type));
    const Expr result = operand_count(op) == 1 ? apply(op, x) : apply(op, x, cast(b, x.type()));
    keep(is_comparison(op) ? result : cast(result, type), op);
  }
  keep(select(cast(k.load(values, i), DType::Bool), a, b), Op::Select);
  for (const DType to : taper::detail::native_dtypes) {
    keep(cast(a, to), Op::Cast);
    keep(cast(cast(a, to), DType::Float16), Op::Cast);
    if (itemsize(to) == itemsize(type) && to != DType::Bool && type != DType::Bool) {
      keep(bitcast(a, to), Op::Bitcast);
    }
  }
}

TEST_P(CodegenArithmetic, every_instruction_follows_the_interpreter_on_special_values) {
  for (const DType type : taper::detail::native_dtypes) {
    SCOPED_TRACE(type);
    for (const Lanes lanes : {Lanes::Parallel, Lanes::None}) {
      KernelTrial k(lanes);
      apply_everything(k, type);
      k.expect_as_interpreted();
    }
  }
}

TEST_P(CodegenArithmetic, results_do_not_depend_on_lanes) {
  for (const DType type : {DType::Float32, DType::Float64}) {
    KernelTrial vectors(Lanes::Parallel);
    KernelTrial scalars(Lanes::None);
    apply_everything(vectors, type);
    apply_everything(scalars, type);
    const std::vector<Array> expected = scalars.run().buffers;
    const std::vector<Array> actual = vectors.run().buffers;
    for (size_t b = 0; b < expected.size(); ++b) {
      for (int64_t i = 0; i < expected[b].size(); ++i) {
        if (std::isnan(actual[b].number(i)) && std::isnan(expected[b].number(i))) continue;
        ASSERT_EQ(actual[b].bits(i), expected[b].bits(i)) << type << " b" << b << " at " << i;
      }
    }
  }
}

TEST_P(CodegenArithmetic, a_product_is_rounded_before_it_is_added) {
  KernelTrial k(Lanes::Parallel);
  const SymInt i = k.parallel(19);
  const Expr x =
      k.load(k.input(array_of(DType::Float32, 19, [](int64_t) { return 1 + 0x1p-12; })), i);
  k.store(k.output(DType::Float32, 19), i, x * x - like(x, 1));
  EXPECT_EQ(k.run().buffers[1].number(18), 0x1p-11);
}

TEST_P(CodegenArithmetic, narrow_floats_convert_exactly_and_round_after_each_operator) {
  constexpr int64_t n = 1 << 16;
  for (const DType type : {DType::Float16, DType::BFloat16}) {
    KernelTrial k(Lanes::Parallel);
    const SymInt i = k.parallel(n);
    const int32_t every_value = k.input(array_of_bits(type, n, [](int64_t bits) { return bits; }));
    const Expr wide = cast(k.load(every_value, i), DType::Float32);
    const Expr tie =
        (wide + cast(k.load(every_value, (i + 1) % n), DType::Float32)) * like(wide, 0.5);
    const Expr square = cast(cast(wide * wide, type), DType::Float32);
    k.store(k.output(DType::Float32, n, "widened"), i, wide);
    k.store(k.output(type, n, "tie"), i, cast(tie, type));
    k.store(k.output(type, n, "chain"), i, cast(square - wide, type));
    k.expect_as_interpreted();
  }
}

TEST_P(CodegenArithmetic, parameters_and_constants_of_each_kind_reach_a_kernel_without_axes) {
  KernelTrial k;
  const Expr flag = k.value(k.parameter(true), DType::Bool);
  const Expr real = k.value(k.parameter(1 + 0x1p-11 + 0x1p-40), DType::Float64);
  const Expr integer = k.value(k.parameter(-300));
  for (const DType type : taper::detail::native_dtypes) {
    const int32_t out = k.output(type, 3);
    k.store(out, 0, select(flag, cast(real, type), cast(integer, type)));
    k.store(out, 1, select(~flag, cast(real, type), cast(integer, type)));
    k.store(out, 2, k.value(-2.7, type));
  }
  k.expect_as_interpreted();
}

TEST_P(CodegenArithmetic, hashes_indices_in_64_bits) {
  KernelTrial k(Lanes::Parallel);
  const SymInt i = k.parallel(k.size(37));
  Expr state = k.value(i) + k.value(k.parameter(INT64_MAX - 5));
  for (int round = 0; round < 3; ++round) {
    state = state ^ apply(Op::ShiftRightLogical, state, like(state, 30 + round));
    state = state * like(state, -0x61c8864680b583eb);
  }
  k.store(k.output(DType::Int64, 37), i, state);
  k.store(k.output(DType::Float32, 37), i, cast(state, DType::Float32));
  k.expect_as_interpreted();
}

// The largest error over a sweep of all float32 bit patterns, in units of the last place.
double worst_error(Op op, double (*exact)(double)) {
  constexpr int64_t n = 1 << 19;
  KernelTrial k(Lanes::Parallel);
  const SymInt i = k.parallel(n);
  const Array inputs = array_of_bits(DType::Float32, n, [](int64_t at) { return at * 8191; });
  k.store(k.output(DType::Float32, n), i, apply(op, k.load(k.input(inputs), i)));
  const KernelTrial::Outcome outcome = k.run();
  const Array& results = outcome.buffers[k.kernel().code.back().buffer];
  double worst = 0;
  for (int64_t at = 0; at < n; ++at) {
    const double wanted = exact(inputs.number(at));
    const double got = results.number(at);
    if (got == static_cast<float>(wanted) || (std::isnan(got) && std::isnan(wanted))) continue;
    const double ulp = std::ldexp(1.0, std::max(std::ilogb(wanted), -126) - 23);
    const double error = std::abs(got - wanted) / ulp;
    worst = std::isnan(error) ? inf : std::max(worst, error);
  }
  return worst;
}

TEST_P(CodegenArithmetic, inline_math_is_accurate_over_the_whole_range) {
  EXPECT_LE(worst_error(Op::Exp, ::exp), 1.5);
  EXPECT_LE(worst_error(Op::Log, ::log), 1.5);
  EXPECT_LE(worst_error(Op::Log1p, ::log1p), 1.5);
  EXPECT_LE(worst_error(Op::Tanh, ::tanh), 1.5);
  EXPECT_LE(worst_error(Op::Erf, ::erf), 1.5);
}

}  // namespace
}  // namespace taper::detail::cpu
