#include "taper/backends/cuda/codegen/wide_math.h"

#include <llvm/IR/Module.h>

#include <array>
#include <limits>
#include <numbers>

#include "taper/core/base/fail.h"

namespace taper::detail::cuda {
namespace {

using loop::Op;

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();
constexpr int mantissa_bits = 52;
constexpr int exponent_bias = 1023;

// Constants as sums, each part being what the ones before it lack.
constexpr std::array ln2_parts = {std::numbers::ln2, 0x1.abc9e3b39803fp-56};
constexpr std::array log2e_parts = {std::numbers::log2e, 0x1.777d0ffda0d24p-56};
constexpr std::array log10e_parts = {std::numbers::log10e, 0x1.95355baaafad3p-57};
constexpr std::array two_thirds_parts = {2.0 / 3, 0x1.5555555555555p-55};
constexpr std::array half_pi_parts = {std::numbers::pi / 2, 0x1.1a62633145c07p-54,
                                      -0x1.f1976b7ed8fbcp-110};

// 2 / pi, with the binary point after the first word.
constexpr auto two_over_pi = std::to_array<uint64_t>(
    {0x0000000000000000, 0xa2f9836e4e441529, 0xfc2757d1f534ddc0, 0xdb6295993c439041,
     0xfe5163abdebbc561, 0xb7246e3a424dd2e0, 0x06492eea09d1921c, 0xfe1deb1cb129a73e,
     0xe88235f52ebb4484, 0xe99c7026b45f7e41, 0x3991d639835339f4, 0x9c845f8bbdf9283b,
     0x1ff897ffde05980f, 0xef2f118b5a0a6d1f, 0x6d367ecf27cb09b7, 0x4f463f669e5fea2d,
     0x7527bac7ebe5f17b, 0x3d0739f78a5292ea, 0x6bfb5fb11f8d5d08, 0x56033046fc7b6bab});

double inverse_factorial(int n) {
  double factorial = 1;
  for (int i = 2; i <= n; ++i) factorial *= i;
  return 1 / factorial;
}

// The polynomials are Taylor's, cut off well below the rounding error.
class WideMath {
 public:
  explicit WideMath(GpuBuilder& ir) : ir_(ir) {}

  Value* exp(Value* x, Value* tail = nullptr) {
    const Exponential e = split(clamp(x, -746, 710), tail != nullptr ? tail : number(0));
    const Pair near_one = ordered_sum(number(1), e.excess.high);
    Value* mantissa = add(near_one.high, add(near_one.low, e.excess.low));
    // In two steps, so that overflow and subnormal results round once.
    Value* half = ir_.CreateAShr(e.exponent, 1);
    return mul(mul(mantissa, power_of_two(half)), power_of_two(ir_.CreateSub(e.exponent, half)));
  }

  Value* expm1(Value* x) {
    const Exponential e = split(clamp(x, -40, 710), number(0));
    // Half of the result, whose power of two is finite.
    Value* power = power_of_two(ir_.CreateSub(e.exponent, ir_.int64(1)));
    Value* half = fma(power, e.excess.low, fma(power, e.excess.high, sub(power, number(0.5))));
    return select(below(abs(x), 0x1p-54), x, add(half, half));
  }

  Value* tanh(Value* x) {
    Value* a = clamp(abs(x), 0, 20);
    Value* e = expm1(add(a, a));
    const Pair divisor = sum(e, number(2));
    Value* quotient = ir_.CreateFDiv(e, divisor.high);
    // The inverse of the divisor is (1 - quotient) / 2.
    Value* inverse = fma(quotient, number(-0.5), number(0.5));
    return ir_.CreateCopySign(fma(mul(quotient, inverse), ir_.CreateFNeg(divisor.low), quotient),
                              x);
  }

  Value* log(Value* x) { return log_or_limit(x, long_log(x).high); }

  Value* log_times(Value* x, const std::array<double, 2>& factor) {
    const Pair scaled = product(long_log(x), pair(factor));
    return log_or_limit(x, add(scaled.high, scaled.low));
  }

  // log(u) plus what rounding u = 1 + x has lost, times the slope there.
  Value* log1p(Value* x) {
    const Pair u = sum(x, number(1));
    const Pair log = long_log(u.high);
    Value* result =
        log_or_limit(u.high, add(log.high, add(log.low, ir_.CreateFDiv(u.low, u.high))));
    return select(equals(u.high, 1), x, result);
  }

  Value* pow(Value* x, Value* y) {
    Value* base = abs(x);
    const Pair log = long_log(base);
    const Pair exponent = product({log_or_limit(base, log.high), log.low}, {y, number(0)});
    Value* result =
        exp(exponent.high, select(below(abs(exponent.high), 1000), exponent.low, number(0)));
    result = select(ir_.CreateAnd(equals(base, 1), equals(abs(y), infinity)), number(1), result);

    Value* is_odd = ir_.CreateAnd(is_whole(y), ir_.CreateNot(is_whole(mul(y, number(0.5)))));
    result = select(is_odd, ir_.CreateCopySign(result, x), result);
    Value* needs_whole = ir_.CreateAnd(below(x, 0), below(base, infinity));
    result = select(ir_.CreateAnd(needs_whole, ir_.CreateNot(is_whole(y))), number(not_a_number),
                    result);
    return select(ir_.CreateOr(equals(x, 1), equals(y, 0)), number(1), result);
  }

  Value* sin(Value* x) { return select(equals(x, 0), x, turned_sine(x, 0)); }
  Value* cos(Value* x) { return turned_sine(x, 1); }

 private:
  // A sum that is not rounded, for twice the precision.
  struct Pair {
    Value* high;
    Value* low;
  };

  // 2^exponent * (1 + excess).
  struct Exponential {
    Value* exponent;
    Pair excess;
  };

  struct Whole {
    Value* real;
    Value* integer;
  };

  Value* number(double value) { return llvm::ConstantFP::get(ir_.getDoubleTy(), value); }
  Pair pair(const std::array<double, 2>& parts) { return {number(parts[0]), number(parts[1])}; }
  Value* bits_of(Value* x) { return ir_.CreateBitCast(x, ir_.getInt64Ty()); }
  Value* from_bits(Value* bits) { return ir_.CreateBitCast(bits, ir_.getDoubleTy()); }
  Value* add(Value* a, Value* b) { return ir_.CreateFAdd(a, b); }
  Value* sub(Value* a, Value* b) { return ir_.CreateFSub(a, b); }
  Value* mul(Value* a, Value* b) { return ir_.CreateFMul(a, b); }
  Value* fma(Value* a, Value* b, Value* c) { return ir_.multiply_add(a, b, c); }
  Value* abs(Value* x) { return ir_.arithmetic(Op::Abs, DType::Float64, x); }
  Value* select(Value* condition, Value* a, Value* b) { return ir_.CreateSelect(condition, a, b); }
  Value* below(Value* x, double limit) { return ir_.CreateFCmpOLT(x, number(limit)); }
  Value* equals(Value* x, double value) { return ir_.CreateFCmpOEQ(x, number(value)); }
  Value* is_whole(Value* x) {
    return ir_.CreateFCmpOEQ(ir_.arithmetic(Op::Trunc, DType::Float64, x), x);
  }

  // Keeps NaN.
  Value* clamp(Value* x, double low, double high) {
    x = select(below(x, low), number(low), x);
    return select(ir_.CreateFCmpOGT(x, number(high)), number(high), x);
  }

  // For the exponents of normal floats.
  Value* power_of_two(Value* exponent) {
    return from_bits(
        ir_.CreateShl(ir_.CreateAdd(exponent, ir_.int64(exponent_bias)), mantissa_bits));
  }

  // Adding the rounder rounds to an integer, which then stands in the low bits.
  Whole nearest_whole(Value* x, double factor) {
    Value* rounder = number(0x1.8p52);
    Value* shifted = fma(x, number(factor), rounder);
    return {sub(shifted, rounder), ir_.CreateSub(bits_of(shifted), bits_of(rounder))};
  }

  Value* polynomial(Value* x, int terms, llvm::function_ref<double(int)> coefficient) {
    Value* result = number(coefficient(terms - 1));
    for (int i = terms - 2; i >= 0; --i) result = fma(result, x, number(coefficient(i)));
    return result;
  }

  // Requires that `a` is zero or the larger in magnitude.
  Pair ordered_sum(Value* a, Value* b) {
    Value* high = add(a, b);
    return {high, sub(b, sub(high, a))};
  }

  Pair sum(Value* a, Value* b) {
    Value* high = add(a, b);
    Value* from_b = sub(high, a);
    return {high, add(sub(a, sub(high, from_b)), sub(b, from_b))};
  }

  Pair ordered_sum(const Pair& a, const Pair& b) {
    const Pair highs = ordered_sum(a.high, b.high);
    return {highs.high, add(highs.low, add(a.low, b.low))};
  }

  Pair product(const Pair& a, const Pair& b) {
    Value* high = mul(a.high, b.high);
    Value* lost = fma(a.high, b.high, ir_.CreateFNeg(high));
    return {high, fma(a.high, b.low, fma(a.low, b.high, lost))};
  }

  Exponential split(Value* x, Value* tail) {
    const Whole n = nearest_whole(x, std::numbers::log2e);
    const Pair r =
        sum(fma(n.real, number(-ln2_parts[0]), x), fma(n.real, number(-ln2_parts[1]), tail));
    Value* series = polynomial(r.high, 12, [](int i) { return inverse_factorial(i + 2); });
    return {n.integer, {r.high, fma(mul(r.high, r.high), series, fma(r.low, r.high, r.low))}};
  }

  // To about 65 bits, which a power needs. `x` is positive and finite.
  Pair long_log(Value* x) {
    Value* is_subnormal = below(x, std::numeric_limits<double>::min());
    // x = 2^n * m, with m in [sqrt(1/2), sqrt(2)).
    Value* bits = bits_of(select(is_subnormal, mul(x, number(0x1p52)), x));
    Value* exponent = ir_.CreateAShr(ir_.CreateSub(bits, bits_of(number(std::numbers::sqrt2 / 2))),
                                     mantissa_bits);
    Value* m = from_bits(ir_.CreateSub(bits, ir_.CreateShl(exponent, mantissa_bits)));
    Value* n = ir_.CreateSIToFP(exponent, ir_.getDoubleTy());
    n = select(is_subnormal, sub(n, number(mantissa_bits)), n);

    // log(m) = 2 s + 2/3 s^3 + 2/5 s^5 + ..., where s = (m - 1) / (m + 1).
    Value* above = sub(m, number(1));
    const Pair under = ordered_sum(number(2), above);
    Value* inverse = ir_.CreateFDiv(number(1), under.high);
    Value* rough = mul(above, inverse);
    Value* minus = ir_.CreateFNeg(rough);
    const Pair s = {rough, mul(fma(minus, under.low, fma(minus, under.high, above)), inverse)};
    const Pair square = product(s, s);
    Value* series = polynomial(square.high, 11, [](int i) { return 2.0 / ((2 * i) + 5); });
    const Pair factor = ordered_sum(pair(two_thirds_parts), product(square, {series, number(0)}));
    const Pair log_m =
        ordered_sum({add(s.high, s.high), add(s.low, s.low)}, product(product(square, s), factor));
    const Pair total = ordered_sum(product({n, number(0)}, pair(ln2_parts)), log_m);
    return ordered_sum(total.high, total.low);
  }

  Value* log_or_limit(Value* x, Value* log) {
    Value* undefined = select(equals(x, 0), number(-infinity), number(not_a_number));
    return select(ir_.CreateFCmpOLE(x, number(0)), undefined, select(below(x, infinity), log, x));
  }

  // sin(x + quarters * pi / 2)
  Value* turned_sine(Value* x, int quarters) {
    const Whole n = nearest_whole(x, 2 / std::numbers::pi);
    Value* near = x;
    for (const double part : half_pi_parts) near = fma(n.real, number(-part), near);
    llvm::AllocaInst* angle = ir_.variable(near);
    llvm::AllocaInst* quadrant = ir_.variable(n.integer);
    Value* is_huge = ir_.CreateAnd(ir_.CreateNot(below(abs(x), 0x1p31)), below(abs(x), infinity));
    ir_.when(is_huge, [&] { reduce_huge_angle(x, angle, quadrant); }, GpuBuilder::Odds::Rare);

    Value* r = ir_.read(angle);
    Value* square = mul(r, r);
    const auto series = [&](int first) {
      return polynomial(square, 8, [&](int i) {
        return (i % 2 == 0 ? -1 : 1) * inverse_factorial((2 * i) + first);
      });
    };
    Value* sine = fma(mul(r, square), series(3), r);
    Value* cosine = fma(square, series(2), number(1));
    Value* turns = ir_.CreateAdd(ir_.read(quadrant), ir_.int64(quarters));
    Value* result = select(ir_.CreateIsNull(ir_.CreateAnd(turns, 1)), sine, cosine);
    return select(ir_.CreateIsNull(ir_.CreateAnd(turns, 2)), result, ir_.CreateFNeg(result));
  }

  // Payne and Hanek: the bits of 2 / pi that would give whole turns are left out of the product.
  void reduce_huge_angle(Value* x, llvm::AllocaInst* angle, llvm::AllocaInst* quadrant) {
    constexpr int window_words = 3;
    llvm::Type* word = ir_.getInt64Ty();
    llvm::Type* wide = ir_.getIntNTy(64 * window_words);
    Value* bits = bits_of(abs(x));
    Value* first_bit = ir_.CreateAdd(ir_.CreateLShr(bits, mantissa_bits),
                                     ir_.int64(62 - exponent_bias - mantissa_bits));
    Value* place = ir_.CreateGEP(word, table(), ir_.CreateLShr(first_bit, 6));
    const auto read = [&](int i) {
      return ir_.CreateLoad(word, ir_.CreateConstGEP1_64(word, place, i));
    };
    Value* window = llvm::Constant::getNullValue(wide);
    for (int i = 0; i < window_words; ++i) {
      Value* part =
          ir_.CreateIntrinsic(llvm::Intrinsic::fshl, {word}, {read(i), read(i + 1), first_bit});
      window = ir_.CreateOr(ir_.CreateShl(window, 64), ir_.CreateZExt(part, wide));
    }
    constexpr uint64_t leading_one = uint64_t{1} << mantissa_bits;
    Value* mantissa = ir_.CreateOr(ir_.CreateAnd(bits, leading_one - 1), leading_one);
    // Quarter turns, with two bits before the point.
    Value* turns = ir_.CreateMul(window, ir_.CreateZExt(mantissa, wide));
    const auto word_at = [&](int bit) { return ir_.CreateTrunc(ir_.CreateLShr(turns, bit), word); };
    Value* nearest = ir_.CreateLShr(ir_.CreateAdd(word_at(189), ir_.int64(1)), 1);
    Value* fraction = fma(ir_.CreateUIToFP(word_at(62), ir_.getDoubleTy()), number(0x1p-64),
                          ir_.CreateSIToFP(word_at(126), ir_.getDoubleTy()));
    Value* rest = mul(fraction, number(0x1p-64 * half_pi_parts[0]));
    Value* is_negative = below(x, 0);
    ir_.CreateStore(select(is_negative, ir_.CreateFNeg(rest), rest), angle);
    ir_.CreateStore(select(is_negative, ir_.CreateNeg(nearest), nearest), quadrant);
  }

  Value* table() {
    llvm::Module& module = *ir_.GetInsertBlock()->getModule();
    llvm::Constant* words = llvm::ConstantDataArray::get(ir_.getContext(), two_over_pi);
    return module.getOrInsertGlobal("two_over_pi", words->getType(), [&] {
      return new llvm::GlobalVariable(  // The module owns it.
          module, words->getType(), /*isConstant=*/true, llvm::GlobalValue::InternalLinkage, words,
          "two_over_pi", nullptr, llvm::GlobalValue::NotThreadLocal, GlobalSpace);
    });
  }

  GpuBuilder& ir_;
};

}  // namespace

bool has_wide_math(Op op) {
  return (op >= Op::Exp && op <= Op::Cos) || op == Op::Tanh || op == Op::Pow;
}

Value* emit_wide_math(GpuBuilder& ir, Op op, Value* a, Value* b) {
  WideMath math(ir);
  switch (op) {
    case Op::Exp: return math.exp(a);
    case Op::Expm1: return math.expm1(a);
    case Op::Log: return math.log(a);
    case Op::Log1p: return math.log1p(a);
    case Op::Log2: return math.log_times(a, log2e_parts);
    case Op::Log10: return math.log_times(a, log10e_parts);
    case Op::Sin: return math.sin(a);
    case Op::Cos: return math.cos(a);
    case Op::Tanh: return math.tanh(a);
    case Op::Pow: return math.pow(a, b);
    default: broken_invariant("the function is one of those that are generated");
  }
}

}  // namespace taper::detail::cuda
