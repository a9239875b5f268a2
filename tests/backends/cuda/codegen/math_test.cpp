#include <bit>
#include <cmath>
#include <numbers>
#include <random>

#include "taper/core/loop/op_traits.h"
#include "tests/backends/cuda/codegen/gpu_trial.h"

namespace taper::detail::cuda {
namespace {

using Sampler = std::function<double(std::mt19937_64&)>;

Sampler between(double low, double high) {
  return [=](std::mt19937_64& random) { return std::uniform_real_distribution(low, high)(random); };
}

double any_bits(std::mt19937_64& random) { return std::bit_cast<double>(random()); }

double any_small(std::mt19937_64& random) {
  return std::ldexp(between(-1, 1)(random), -static_cast<int>(random() % 60));
}

// The interpreter's C library is itself up to an ulp off, or two for tanh and log10.
void expect_close(Op op, int ulps, const Sampler& first, const Sampler& second = any_bits) {
  constexpr int64_t n = 1 << 13;
  std::mt19937_64 random(static_cast<uint64_t>(op));
  KernelTrial k(Lanes::Parallel);
  const SymInt i = k.parallel(k.size(n));
  const auto sample = [&](const Sampler& sampler) {
    return k.load(k.input(array_of(DType::Float64, n, [&](int64_t) { return sampler(random); })),
                  i);
  };
  const Expr a = sample(first);
  const Expr result = operand_count(op) == 1 ? apply(op, a) : apply(op, a, sample(second));
  k.store(k.output(DType::Float64, n, std::string(name_of(op)), ulps), i, result);
  k.expect_as_interpreted();
}

TEST(GpuMath, generated_functions_are_accurate_and_need_no_libdevice) {
  const cpu::ScopedVariable toolkit("CUDA_HOME", "/nonexistent");
  for (const Op op :
       {Op::Exp, Op::Expm1, Op::Log, Op::Log1p, Op::Log2, Op::Log10, Op::Sin, Op::Cos, Op::Tanh}) {
    const int ulps = op == Op::Tanh ? 3 : op == Op::Exp || op == Op::Log ? 1 : 2;
    for (const Sampler& sampler : {Sampler(any_bits), Sampler(any_small), between(-4, 4),
                                   between(-750, 750), between(-0x1p32, 0x1p32)}) {
      expect_close(op, ulps, sampler);
    }
  }
  expect_close(Op::Pow, 1, any_bits, any_bits);
  expect_close(Op::Pow, 1, any_bits, between(-1, 1));
  expect_close(Op::Pow, 1, between(0, 10), between(-20, 20));
  expect_close(Op::Pow, 1, between(0.7, 1.42), between(-2100, 2100));
}

TEST(GpuMath, angles_next_to_a_multiple_of_half_pi_keep_their_precision) {
  const auto near_multiple = [](std::mt19937_64& random) {
    return static_cast<double>(random() >> (20 + (random() % 44))) * std::numbers::pi / 2;
  };
  expect_close(Op::Sin, 2, near_multiple);
  expect_close(Op::Cos, 2, near_multiple);

  // No float64 is closer to one than this. The GNU C library is several ulps off here.
  KernelTrial k;
  const int32_t x =
      k.input(array_of(DType::Float64, 1, [](int64_t) { return 0x1.6ac5b262ca1ffp+849; }));
  k.store(x, 0, apply(Op::Cos, k.load(x, 0)));
  EXPECT_DOUBLE_EQ(k.run().buffers[x].number(0), -4.687165924254628e-19);
}

TEST(GpuMath, small_powers_of_whole_numbers_are_exact) {
  expect_close(
      Op::Pow, 0, [](std::mt19937_64& random) { return static_cast<double>(random() % 61) - 30; },
      [](std::mt19937_64& random) { return random() % 11; });
}

}  // namespace
}  // namespace taper::detail::cuda
