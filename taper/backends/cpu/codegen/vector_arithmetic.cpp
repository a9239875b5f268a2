#include <llvm/IR/Intrinsics.h>

#include "taper/backends/cpu/codegen/vector_builder.h"
#include "taper/core/base/fail.h"

namespace taper::detail::cpu {
namespace {

using loop::Op;

bool is_signed(DType type) { return is_integer(type) && type != DType::UInt8; }

// Two selects, because the first is exactly the CPU's own minimum or maximum. Without the
// fence, LLVM merges their conditions and loses that instruction.
Value* float_extreme(VectorBuilder& ir, Op op, Value* a, Value* b) {
  Value* b_wins = op == Op::Min ? ir.CreateFCmpOLT(b, a) : ir.CreateFCmpOGT(b, a);
  Value* extreme = ir.CreateArithmeticFence(ir.CreateSelect(b_wins, b, a), a->getType());
  return ir.CreateSelect(ir.CreateFCmpUNO(b, b), b, extreme);
}

Value* float_arithmetic(VectorBuilder& ir, Op op, DType type, Value* a, Value* b) {
  switch (op) {
    case Op::Neg: return ir.CreateFNeg(a);
    case Op::Abs: return ir.CreateUnaryIntrinsic(Intrinsic::fabs, a);
    case Op::Sqrt: return ir.CreateUnaryIntrinsic(Intrinsic::sqrt, a);
    case Op::Floor: return ir.CreateUnaryIntrinsic(Intrinsic::floor, a);
    case Op::Ceil: return ir.CreateUnaryIntrinsic(Intrinsic::ceil, a);
    case Op::Trunc: return ir.CreateUnaryIntrinsic(Intrinsic::trunc, a);
    case Op::Round: return ir.CreateUnaryIntrinsic(Intrinsic::roundeven, a);
    case Op::CopySign: return ir.CreateCopySign(a, b);
    case Op::Add: return ir.CreateFAdd(a, b);
    case Op::Sub: return ir.CreateFSub(a, b);
    case Op::Mul: return ir.CreateFMul(a, b);
    case Op::Div: return ir.CreateFDiv(a, b);
    case Op::Rem: return ir.CreateFRem(a, b);  // Calls libm: SLEEF's fails on large quotients.
    case Op::Min:
    case Op::Max: return float_extreme(ir, op, a, b);
    case Op::Eq: return ir.CreateFCmpOEQ(a, b);
    case Op::Ne: return ir.CreateFCmpUNE(a, b);
    case Op::Lt: return ir.CreateFCmpOLT(a, b);
    case Op::Le: return ir.CreateFCmpOLE(a, b);
    default: return emit_math(ir, op, type, a, b);
  }
}

// The divisors that can trap, 0 and -1, give the quotient `a * b` and no remainder.
Value* divide(VectorBuilder& ir, Op op, bool has_sign, Value* a, Value* b) {
  Value* is_special = ir.CreateIsNull(b);
  if (has_sign) is_special = ir.CreateOr(is_special, ir.CreateICmpEQ(b, ir.like(b, -1)));
  Value* divisor = ir.CreateSelect(is_special, ir.like(b, 1), b);
  if (op == Op::Rem) return has_sign ? ir.CreateSRem(a, divisor) : ir.CreateURem(a, divisor);
  Value* quotient = has_sign ? ir.CreateSDiv(a, divisor) : ir.CreateUDiv(a, divisor);
  return ir.CreateSelect(is_special, ir.CreateMul(a, b), quotient);
}

Value* integer_power(VectorBuilder& ir, bool has_sign, Value* base, Value* exponent) {
  Value* one = ir.like(base, 1);
  Value* start = one;
  if (has_sign) {
    // The powers of 1 and -1 depend only on the exponent's parity, and all others vanish.
    Value* is_negative = ir.CreateIsNeg(exponent);
    Value* is_unit =
        ir.CreateOr(ir.CreateICmpEQ(base, one), ir.CreateICmpEQ(base, ir.like(one, -1)));
    start = ir.CreateSelect(is_negative, ir.CreateZExt(is_unit, one->getType()), one);
    exponent = ir.CreateSelect(is_negative, ir.CreateAnd(exponent, one), exponent);
  }
  llvm::AllocaInst* result = ir.variable(start);
  llvm::AllocaInst* square = ir.variable(base);
  llvm::AllocaInst* rest = ir.variable(exponent);
  ir.repeat([&] {
    Value* bits = ir.read(rest);
    Value* power = ir.read(square);
    Value* factor = ir.CreateSelect(ir.CreateIsNull(ir.CreateAnd(bits, one)), one, power);
    ir.CreateStore(ir.CreateMul(ir.read(result), factor), result);
    ir.CreateStore(ir.CreateMul(power, power), square);
    ir.CreateStore(ir.CreateLShr(bits, one), rest);
    return ir.any(ir.CreateICmpUGT(bits, one));
  });
  return ir.read(result);
}

Value* shift(VectorBuilder& ir, Op op, bool has_sign, Value* a, Value* count) {
  Value* last = ir.like(count, count->getType()->getScalarSizeInBits() - 1);
  if (op == Op::ShiftRight && has_sign) {
    return ir.CreateAShr(a, ir.CreateBinaryIntrinsic(Intrinsic::umin, count, last));
  }
  Value* shifted = op == Op::ShiftLeft ? ir.CreateShl(a, count) : ir.CreateLShr(a, count);
  return ir.CreateSelect(ir.CreateICmpULE(count, last), shifted, ir.like(a, 0));
}

Value* integer_arithmetic(VectorBuilder& ir, Op op, bool has_sign, Value* a, Value* b) {
  switch (op) {
    case Op::Neg: return ir.CreateNeg(a);
    case Op::Abs: return has_sign ? ir.CreateBinaryIntrinsic(Intrinsic::abs, a, ir.getFalse()) : a;
    case Op::Not: return ir.CreateNot(a);
    case Op::Add: return ir.CreateAdd(a, b);
    case Op::Sub: return ir.CreateSub(a, b);
    case Op::Mul: return ir.CreateMul(a, b);
    case Op::Div:
    case Op::Rem: return divide(ir, op, has_sign, a, b);
    case Op::Pow: return integer_power(ir, has_sign, a, b);
    case Op::Min:
      return ir.CreateBinaryIntrinsic(has_sign ? Intrinsic::smin : Intrinsic::umin, a, b);
    case Op::Max:
      return ir.CreateBinaryIntrinsic(has_sign ? Intrinsic::smax : Intrinsic::umax, a, b);
    case Op::And: return ir.CreateAnd(a, b);
    case Op::Or: return ir.CreateOr(a, b);
    case Op::Xor: return ir.CreateXor(a, b);
    case Op::ShiftLeft:
    case Op::ShiftRight:
    case Op::ShiftRightLogical: return shift(ir, op, has_sign, a, b);
    case Op::Eq: return ir.CreateICmpEQ(a, b);
    case Op::Ne: return ir.CreateICmpNE(a, b);
    case Op::Lt: return has_sign ? ir.CreateICmpSLT(a, b) : ir.CreateICmpULT(a, b);
    case Op::Le: return has_sign ? ir.CreateICmpSLE(a, b) : ir.CreateICmpULE(a, b);
    default: broken_invariant("the instruction takes integers");
  }
}

// Conversions between float32 and the 16-bit floats. They work on bits held in 32-bit lanes.
class NarrowFloats {
 public:
  NarrowFloats(VectorBuilder& ir, int width)
      : ir_(ir),
        floats_(ir.type_of(DType::Float32, width)),
        words_(ir.type_of(DType::Int32, width)),
        storage_(ir.type_of(DType::Int16, width)),
        halves_(storage_->getWithNewType(ir.getHalfTy())) {}

  Value* widen(Value* stored, DType from) {
    if (from == DType::Float16 && ir_.isa().has_f16c) {
      return ir_.CreateFPExt(ir_.CreateBitCast(stored, halves_), floats_);
    }
    Value* bits = ir_.CreateZExt(stored, words_);
    return ir_.CreateBitCast(from == DType::Float16 ? widen_half(bits) : ir_.CreateShl(bits, 16),
                             floats_);
  }

  Value* narrow(Value* value, DType to) {
    if (to == DType::Float16 && ir_.isa().has_f16c) {
      return ir_.CreateBitCast(ir_.CreateFPTrunc(value, halves_), storage_);
    }
    const bool is_half = to == DType::Float16;
    Value* bits = is_half ? narrow_half(value) : round_off(bits_of(value), 16);
    Value* quiet_nan = word(is_half ? 0x7e00 : 0x7fc0);
    return ir_.CreateTrunc(ir_.CreateSelect(ir_.CreateFCmpUNO(value, value), quiet_nan, bits),
                           storage_);
  }

 private:
  static constexpr uint32_t rebias = (127 - 15) << 23;
  static constexpr uint32_t half_infinity = 0x7c00;
  static constexpr uint32_t smallest_normal_half = 0x400;
  static constexpr uint32_t half_sign = 0x8000;
  static constexpr int extra_bits = 13;

  Value* word(uint32_t number) const { return llvm::ConstantInt::get(words_, number); }
  Value* bits_of(Value* value) { return ir_.CreateBitCast(value, words_); }

  // Drops `count` bits, with ties going to even.
  Value* round_off(Value* bits, int count) {
    Value* is_odd = ir_.CreateAnd(ir_.CreateLShr(bits, count), 1);
    Value* almost_half = word((1 << (count - 1)) - 1);
    return ir_.CreateLShr(ir_.CreateAdd(ir_.CreateAdd(bits, almost_half), is_odd), count);
  }

  Value* widen_half(Value* bits) {
    Value* magnitude = ir_.CreateAnd(bits, half_sign - 1);
    Value* is_finite = ir_.CreateICmpULT(magnitude, word(half_infinity));
    Value* normal = ir_.CreateAdd(ir_.CreateShl(magnitude, extra_bits),
                                  ir_.CreateSelect(is_finite, word(rebias), word(2 * rebias)));
    Value* units = ir_.CreateSIToFP(magnitude, floats_);
    Value* subnormal = bits_of(ir_.CreateFMul(units, ir_.like(units, 0x1p-24)));
    Value* is_subnormal = ir_.CreateICmpULT(magnitude, word(smallest_normal_half));
    return ir_.CreateOr(ir_.CreateSelect(is_subnormal, subnormal, normal),
                        ir_.CreateShl(ir_.CreateAnd(bits, half_sign), 16));
  }

  Value* narrow_half(Value* value) {
    Value* magnitude = ir_.CreateUnaryIntrinsic(Intrinsic::fabs, value);
    Value* rounded = round_off(ir_.CreateSub(bits_of(magnitude), word(rebias)), extra_bits);
    Value* normal = ir_.CreateBinaryIntrinsic(Intrinsic::umin, rounded, word(half_infinity));
    // Floats next to 0.5 are spaced like subnormal halves, so the addition does the rounding.
    Value* half = ir_.like(value, 0.5);
    Value* subnormal = ir_.CreateSub(bits_of(ir_.CreateFAdd(magnitude, half)), bits_of(half));
    Value* is_subnormal = ir_.CreateFCmpOLT(magnitude, ir_.like(value, 0x1p-14));
    return ir_.CreateOr(ir_.CreateSelect(is_subnormal, subnormal, normal),
                        ir_.CreateAnd(ir_.CreateLShr(bits_of(value), 16), half_sign));
  }

  VectorBuilder& ir_;
  llvm::Type* floats_;
  llvm::Type* words_;
  llvm::Type* storage_;
  llvm::Type* halves_;
};

Value* truncate_to_int64(VectorBuilder& ir, Value* value) {
  Value* magnitude = ir.CreateUnaryIntrinsic(Intrinsic::fabs, value);
  Value* fits = ir.CreateFCmpOLT(magnitude, ir.like(value, 0x1p63));
  Value* whole = ir.CreateFPToSI(value, ir.type_of(DType::Int64, width_of(value)));
  return ir.CreateSelect(fits, whole, ir.like(whole, -0x1p63));
}

// Neither type is a 16-bit float.
Value* convert(VectorBuilder& ir, Value* value, DType from, DType to) {
  if (from == to) return value;
  llvm::Type* type = ir.type_of(to, width_of(value));
  if (!is_floating(from)) {
    if (to == DType::Bool) return ir.CreateIsNotNull(value);
    if (is_integer(to)) return ir.CreateIntCast(value, type, is_signed(from));
    return is_signed(from) ? ir.CreateSIToFP(value, type) : ir.CreateUIToFP(value, type);
  }
  if (to == DType::Bool) return ir.CreateFCmpUNE(value, ir.like(value, 0));
  if (is_integer(to)) return ir.CreateTrunc(truncate_to_int64(ir, value), type);
  return ir.CreateFPCast(value, type);
}

}  // namespace

Value* emit_arithmetic(VectorBuilder& ir, Op op, DType type, Value* a, Value* b) {
  if (b != nullptr) ir.unify({&a, &b});
  return is_floating(type) ? float_arithmetic(ir, op, type, a, b)
                           : integer_arithmetic(ir, op, is_signed(type), a, b);
}

Value* emit_cast(VectorBuilder& ir, Value* value, DType from, DType to) {
  if (from == to) return value;
  NarrowFloats narrow_floats(ir, width_of(value));
  if (compute_dtype(from) != from) value = narrow_floats.widen(value, from);
  value = convert(ir, value, compute_dtype(from), compute_dtype(to));
  return compute_dtype(to) != to ? narrow_floats.narrow(value, to) : value;
}

}  // namespace taper::detail::cpu
