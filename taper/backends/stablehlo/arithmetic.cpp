#include "taper/backends/stablehlo/arithmetic.h"

#include <map>
#include <numbers>

namespace taper::detail::stablehlo {
namespace {

using loop::Op;

// StableHLO leaves some functions to CHLO, its companion, which XLA expands when it reads a module.
const std::map<Op, std::string_view>& direct_forms() {
  static const std::map<Op, std::string_view> names = {
      {Op::Neg, "negate"},
      {Op::Abs, "abs"},
      {Op::Not, "not"},
      {Op::Sqrt, "sqrt"},
      {Op::Floor, "floor"},
      {Op::Ceil, "ceil"},
      {Op::Round, "round_nearest_even"},
      {Op::Exp, "exponential"},
      {Op::Expm1, "exponential_minus_one"},
      {Op::Log, "log"},
      {Op::Log1p, "log_plus_one"},
      {Op::Sin, "sine"},
      {Op::Cos, "cosine"},
      {Op::Tan, "tan"},
      {Op::Tanh, "tanh"},
      {Op::Asin, "chlo.asin"},
      {Op::Acos, "chlo.acos"},
      {Op::Atan, "chlo.atan"},
      {Op::Sinh, "chlo.sinh"},
      {Op::Cosh, "chlo.cosh"},
      {Op::Asinh, "chlo.asinh"},
      {Op::Acosh, "chlo.acosh"},
      {Op::Atanh, "chlo.atanh"},
      {Op::Erf, "chlo.erf"},
      {Op::Erfc, "chlo.erfc"},
      {Op::Atan2, "atan2"},
      {Op::Add, "add"},
      {Op::Sub, "subtract"},
      {Op::Mul, "multiply"},
      {Op::Div, "divide"},
      {Op::Rem, "remainder"},
      {Op::Pow, "power"},
      {Op::Min, "minimum"},
      {Op::Max, "maximum"},
      {Op::And, "and"},
      {Op::Or, "or"},
      {Op::Xor, "xor"},
      {Op::ShiftLeft, "shift_left"},
      {Op::ShiftRight, "shift_right_arithmetic"},
      {Op::ShiftRightLogical, "shift_right_logical"},
      {Op::Select, "select"},
  };
  return names;
}

Value number_like(Writer& out, const Value& model, const Scalar& number) {
  return out.constant(number, model.dtype, model.sizes);
}

Value is_negative(Writer& out, const Value& x) {
  return out.compare("LT", x, number_like(out, x, 0));
}

Value bits_of(Writer& out, const Value& x) {
  const DType integer = x.dtype == DType::Float32 ? DType::Int32 : DType::Int64;
  return out.emit_one("bitcast_convert", {x}, integer, x.sizes);
}

Value copy_sign(Writer& out, const Value& x, const Value& sign) {
  const Value size = out.map("abs", {x});
  const Value negated = out.map("negate", {size});
  return out.map("select", {is_negative(out, bits_of(out, sign)), negated, size});
}

/// Python's `%`.
Value floored_remainder(Writer& out, const Values& operands) {
  const Value& divisor = operands[1];
  const Value rest = out.map("remainder", operands);
  const Value signs_differ = is_negative(out, out.map("xor", {rest, divisor}));
  const Value is_off = out.map("and", {signs_differ, out.cast(rest, DType::Bool)});
  return out.map("select", {is_off, out.map("add", {rest, divisor}), rest});
}

}  // namespace

Value compute(Writer& out, Op op, const Values& operands) {
  const Value& x = operands.front();
  const Value& y = operands.back();
  if (x.dtype == DType::UInt8 && op == Op::Abs) return x;
  if (x.dtype == DType::UInt8 && op == Op::ShiftRight) op = Op::ShiftRightLogical;
  const auto logarithm = [&](double factor) {
    return out.map("multiply", {out.map("log", {x}), number_like(out, x, factor)});
  };
  switch (op) {
    case Op::Eq: return out.compare("EQ", x, y);
    case Op::Ne: return out.compare("NE", x, y);
    case Op::Lt: return out.compare("LT", x, y);
    case Op::Le: return out.compare("LE", x, y);
    case Op::Log2: return logarithm(std::numbers::log2e);
    case Op::Log10: return logarithm(std::numbers::log10e);
    case Op::CopySign: return copy_sign(out, x, y);
    case Op::Trunc:
      return out.map("select", {is_negative(out, x), out.map("ceil", {x}), out.map("floor", {x})});
    default: return out.map(direct_forms().at(op), operands);
  }
}

Value compute(Writer& out, sym::Op op, const Values& operands) {
  using enum sym::Op;
  static const std::map<sym::Op, Op> instructions = {{Add, Op::Add},
                                                     {Multiply, Op::Mul},
                                                     {Min, Op::Min},
                                                     {Max, Op::Max},
                                                     {Equal, Op::Eq},
                                                     {NotEqual, Op::Ne},
                                                     {Less, Op::Lt},
                                                     {LessEqual, Op::Le},
                                                     {FloatEqual, Op::Eq},
                                                     {FloatLess, Op::Lt},
                                                     {FloatLessEqual, Op::Le},
                                                     {And, Op::And},
                                                     {Or, Op::Or},
                                                     {Not, Op::Not},
                                                     {FloatAdd, Op::Add},
                                                     {FloatSubtract, Op::Sub},
                                                     {FloatMultiply, Op::Mul},
                                                     {FloatDivide, Op::Div},
                                                     {FloatNegate, Op::Neg},
                                                     {Sqrt, Op::Sqrt}};
  const Value& x = operands.front();
  const Value& y = operands.back();
  switch (op) {
    case Mod: return floored_remainder(out, operands);
    case FloorDiv:
      return out.map("divide", {out.map("subtract", {x, floored_remainder(out, operands)}), y});
    case ToFloat: return out.cast(x, DType::Float64);
    case SameBits: {
      const Value first = bits_of(out, x);
      return out.compare("EQ", first, bits_of(out, y));
    }
    default: return compute(out, instructions.at(op), operands);
  }
}

}  // namespace taper::detail::stablehlo
