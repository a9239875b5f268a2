#include <llvm/IR/IntrinsicsX86.h>
#include <llvm/IR/Module.h>

#include <limits>
#include <numbers>
#include <span>

#include "taper/backends/cpu/codegen/math_library.h"
#include "taper/backends/cpu/codegen/vector_builder.h"

namespace taper::detail::cpu {
namespace {

using loop::Op;

constexpr double infinity = std::numeric_limits<double>::infinity();
// The first part is short enough that multiplying it by an exponent is exact.
constexpr double ln2_high = 0x1.62e4p-1;
constexpr double ln2_low = std::numbers::ln2 - ln2_high;
constexpr int mantissa_bits = 23;
constexpr int exponent_bias = 127;

// Minimax fits of the function's relative error, lowest degree first.

// (expm1(r) - r) / r^2 for |r| <= ln(2) / 2.
constexpr std::array expm1_fit = {0.49999997F, 0.166665465F, 0.0416674353F, 0.00836627278F,
                                  0.00138707075F};
// (log1p(f) - f) / f^2 for 1 + f in [sqrt(1/2), sqrt(2)].
constexpr std::array log1p_fit = {-0.499999881F, 0.333333254F,  -0.250016093F,
                                  0.200020134F,  -0.166084304F, 0.141805962F,
                                  -0.132475004F, 0.129147291F,  -0.0762317032F};
// (tanh(x) - x) / x^3 in terms of x^2, for |x| <= 0.625.
constexpr std::array tanh_fit = {-0.333332807F, 0.133314058F, -0.0537365153F, 0.0206281673F,
                                 -0.0056922962F};
// erf(x) / x - 1 in terms of x^2, for |x| <= 1.
constexpr std::array erf_fit = {0.128379166F,  -0.37612626F,    0.112835787F,   -0.0268533472F,
                                0.0051871622F, -0.00079978531F, 7.80690316e-05F};
// log(erfc(x)) / x for x in [1, 4].
constexpr std::array log_erfc_fit = {-1.12847555F,  -0.635846496F,   -0.105096549F,
                                     0.0227860119F, -0.00318309432F, 0.000210179205F};

// The float32 functions that models spend their time in. A call would spill every register.
class InlineMath {
 public:
  InlineMath(VectorBuilder& ir, int width)
      : ir_(ir),
        floats_(ir.type_of(DType::Float32, width)),
        words_(ir.type_of(DType::Int32, width)) {}

  Value* exp(Value* x) {
    // Masked attention scores land here. Computing their underflow would be slow on many CPUs.
    Value* vanishes = ir_.CreateFCmpOLT(x, number(-104));
    const Exponential e = split(ir_.CreateSelect(vanishes, number(0), at_most(x, 89)));
    Value* result = scale(ir_.CreateFAdd(e.excess, number(1)), e);
    return ir_.CreateSelect(vanishes, number(0), result);
  }

  Value* tanh(Value* x) {
    Value* a = at_most(abs(x), 10);
    Value* square = ir_.CreateFMul(a, a);
    Value* near_zero = fma(ir_.CreateFMul(a, square), polynomial(square, tanh_fit), a);
    // 1 - 2 / (e^2a + 1)
    const Exponential e = split(ir_.CreateFAdd(a, a));
    Value* power = power_of_two(e.exponent);
    Value* divisor = fma(power, e.excess, ir_.CreateFAdd(power, number(1)));
    Value* near_one = ir_.CreateFSub(number(1), ir_.CreateFDiv(number(2), divisor));
    Value* magnitude = ir_.CreateSelect(ir_.CreateFCmpOGT(a, number(0.625)), near_one, near_zero);
    return ir_.CreateCopySign(magnitude, x);
  }

  /// `nudge`, if there is one, is added before the last rounding.
  Value* log(Value* x, Value* nudge = nullptr) {
    Value* is_subnormal = ir_.CreateFCmpOLT(x, number(std::numeric_limits<float>::min()));
    Value* normal = ir_.CreateSelect(is_subnormal, ir_.CreateFMul(x, number(0x1p23)), x);
    // normal = 2^exponent * (1 + f), with 1 + f in [sqrt(1/2), sqrt(2)).
    Value* bits = bits_of(normal);
    Value* lowest = bits_of(number(std::numbers::sqrt2 / 2));
    Value* exponent = ir_.CreateAShr(ir_.CreateSub(bits, lowest), mantissa_bits);
    Value* mantissa = from_bits(ir_.CreateSub(bits, ir_.CreateShl(exponent, mantissa_bits)));
    Value* f = ir_.CreateFSub(mantissa, number(1));
    Value* n = ir_.CreateSIToFP(exponent, floats_);
    n = ir_.CreateSelect(is_subnormal, ir_.CreateFSub(n, number(23)), n);

    Value* correction =
        fma(ir_.CreateFMul(f, f), polynomial(f, log1p_fit), ir_.CreateFMul(n, number(ln2_low)));
    if (nudge != nullptr) correction = ir_.CreateFAdd(correction, nudge);
    Value* result = fma(n, number(ln2_high), ir_.CreateFAdd(f, correction));
    result = ir_.CreateSelect(ir_.CreateFCmpOLT(x, number(infinity)), result, x);
    Value* undefined = ir_.CreateSelect(ir_.CreateFCmpOEQ(x, number(0)), number(-infinity),
                                        number(std::numeric_limits<double>::quiet_NaN()));
    return ir_.CreateSelect(ir_.CreateFCmpOLE(x, number(0)), undefined, result);
  }

  // log(u) plus what rounding u = 1 + x has lost, times the slope there.
  Value* log1p(Value* x) {
    Value* u = ir_.CreateFAdd(x, number(1));
    Value* lost = ir_.CreateFSub(x, ir_.CreateFSub(u, number(1)));
    Value* result = log(u, ir_.CreateFDiv(lost, u));
    return ir_.CreateSelect(ir_.CreateFCmpOEQ(u, number(1)), x, result);
  }

  Value* erf(Value* x) {
    Value* a = at_most(abs(x), 4);
    Value* near_zero = fma(a, polynomial(ir_.CreateFMul(a, a), erf_fit), a);
    const Exponential erfc = split(ir_.CreateFMul(a, polynomial(a, log_erfc_fit)));
    Value* power = power_of_two(erfc.exponent);
    Value* near_one = fma(ir_.CreateFNeg(power), erfc.excess, ir_.CreateFSub(number(1), power));
    Value* magnitude = ir_.CreateSelect(ir_.CreateFCmpOGT(a, number(1)), near_one, near_zero);
    return ir_.CreateCopySign(magnitude, x);
  }

 private:
  // e^x as 2^n * (1 + excess).
  struct Exponential {
    Value* n;
    Value* exponent;  // `n` as an integer.
    Value* excess;
  };

  Value* number(double value) const { return llvm::ConstantFP::get(floats_, value); }
  Value* bits_of(Value* x) { return ir_.CreateBitCast(x, words_); }
  Value* from_bits(Value* bits) { return ir_.CreateBitCast(bits, floats_); }
  Value* abs(Value* x) { return ir_.CreateUnaryIntrinsic(Intrinsic::fabs, x); }

  // Keeps NaN.
  Value* at_most(Value* x, double limit) {
    return ir_.CreateSelect(ir_.CreateFCmpOGT(x, number(limit)), number(limit), x);
  }

  Value* fma(Value* a, Value* b, Value* c) { return ir_.multiply_add(a, b, c); }

  // Horner's rule in x^2 over pairs of terms, since these functions wait on their longest chain.
  Value* polynomial(Value* x, std::span<const float> coefficients) {
    Value* square = ir_.CreateFMul(x, x);
    Value* sum = nullptr;
    for (size_t end = coefficients.size(); end > 0;) {
      Value* pair = number(coefficients[--end]);
      if (end % 2 == 1) pair = fma(pair, x, number(coefficients[--end]));
      sum = sum == nullptr ? pair : fma(sum, square, pair);
    }
    return sum;
  }

  Exponential split(Value* x) {
    // Adding this rounds to an integer, which then stands in the low bits.
    Value* rounder = number(0x1.8p23);
    Value* shifted = fma(x, number(std::numbers::log2e), rounder);
    Value* n = ir_.CreateFSub(shifted, rounder);
    Value* r = fma(n, number(-ln2_low), fma(n, number(-ln2_high), x));
    return {n, ir_.CreateSub(bits_of(shifted), bits_of(rounder)),
            fma(ir_.CreateFMul(r, r), polynomial(r, expm1_fit), r)};
  }

  // For the exponents of normal floats.
  Value* power_of_two(Value* exponent) {
    Value* biased = ir_.CreateAdd(exponent, ir_.like(exponent, exponent_bias));
    return from_bits(ir_.CreateShl(biased, mantissa_bits));
  }

  // x * 2^n with one rounding, also where that overflows or is subnormal.
  Value* scale(Value* x, const Exponential& e) {
    if (ir_.isa().has_scalef) {
      return ir_.per_register({x, e.n}, [&](llvm::ArrayRef<Value*> operands) -> Value* {
        Value* current_rounding = ir_.getInt32(4);
        return ir_.CreateIntrinsic(
            Intrinsic::x86_avx512_mask_scalef_ps_512,
            {operands[0], operands[1], operands[0], ir_.getInt16(0xffff), current_rounding});
      });
    }
    Value* half = ir_.CreateAShr(e.exponent, 1);
    Value* halfway = ir_.CreateFMul(x, power_of_two(half));
    return ir_.CreateFMul(halfway, power_of_two(ir_.CreateSub(e.exponent, half)));
  }

  VectorBuilder& ir_;
  llvm::Type* floats_;
  llvm::Type* words_;
};

// A scalar goes through the vector function too, so that its result is the same.
Value* call_sleef(VectorBuilder& ir, Op op, DType type, llvm::ArrayRef<Value*> operands) {
  return ir.per_register(operands, [&](llvm::ArrayRef<Value*> registers) -> Value* {
    llvm::Type* vector = registers[0]->getType();
    const llvm::SmallVector<llvm::Type*> parameters(registers.size(), vector);
    const llvm::FunctionCallee callee = ir.GetInsertBlock()->getModule()->getOrInsertFunction(
        sleef_symbol(op, type, ir.isa()), llvm::FunctionType::get(vector, parameters, false));
    llvm::CallInst* call = ir.CreateCall(callee, registers);
    call->setDoesNotAccessMemory();
    call->setDoesNotThrow();
    return call;
  });
}

// SLEEF's log1p, asinh and acosh overflow on large arguments. There they are log(x) or log(2x), and
// so twice their value at sqrt(x) or sqrt(x / 2).
Value* call_logarithmic(VectorBuilder& ir, Op op, DType type, Value* x) {
  Value* magnitude = ir.CreateUnaryIntrinsic(Intrinsic::fabs, x);
  Value* is_large =
      ir.CreateFCmpOGT(magnitude, ir.like(x, type == DType::Float32 ? 0x1p60 : 0x1p500));
  Value* square = ir.CreateFMul(magnitude, ir.like(x, op == Op::Log1p ? 1 : 0.5));
  Value* root = ir.CreateCopySign(ir.CreateUnaryIntrinsic(Intrinsic::sqrt, square), x);
  Value* y = call_sleef(ir, op, type, ir.CreateSelect(is_large, root, x));
  return ir.CreateSelect(is_large, ir.CreateFAdd(y, y), y);
}

// SLEEF's sinh and cosh overflow early. By then they are 2 f(x / 2)^2, up to sign.
Value* call_hyperbolic(VectorBuilder& ir, Op op, DType type, Value* x) {
  Value* magnitude = ir.CreateUnaryIntrinsic(Intrinsic::fabs, x);
  Value* is_large = ir.CreateFCmpOGT(magnitude, ir.like(x, type == DType::Float32 ? 88.5 : 709));
  Value* half = ir.CreateFMul(x, ir.like(x, 0.5));
  Value* y = call_sleef(ir, op, type, ir.CreateSelect(is_large, half, x));
  Value* squared = ir.CreateFMul(ir.CreateFAdd(y, y), ir.CreateUnaryIntrinsic(Intrinsic::fabs, y));
  return ir.CreateSelect(is_large, squared, y);
}

}  // namespace

Value* emit_math(VectorBuilder& ir, Op op, DType type, Value* a, Value* b) {
  if (b != nullptr) return call_sleef(ir, op, type, {a, b});
  if (is_inline_math(op, type)) {
    InlineMath math(ir, width_of(a));
    if (op == Op::Exp) return math.exp(a);
    if (op == Op::Tanh) return math.tanh(a);
    if (op == Op::Log) return math.log(a);
    if (op == Op::Log1p) return math.log1p(a);
    if (op == Op::Erf) return math.erf(a);
  }
  if (op == Op::Log1p || op == Op::Asinh || op == Op::Acosh)
    return call_logarithmic(ir, op, type, a);
  if (op == Op::Sinh || op == Op::Cosh) return call_hyperbolic(ir, op, type, a);
  return call_sleef(ir, op, type, a);
}

}  // namespace taper::detail::cpu
