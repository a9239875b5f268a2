// The quotients and remainders of binary.h.

#include "taper/ops/pointwise/binary.h"
#include "taper/ops/pointwise/infix.h"
#include "taper/ops/pointwise/pointwise.h"

namespace taper {
using namespace detail;
namespace {

struct Div : Pointwise<Div, Domain::ToFloats, Operand, Operand>, Applies<Op::Div> {
  static constexpr std::string_view schema =
      "aten::div.Tensor(Tensor self, Tensor other) -> Tensor";
  static constexpr bool keeps_precision = true;

  static Tensor divisor_gradient(const Tensor& grad, const Operand& a, const Tensor& b) {
    return -grad * (div(a, b) / b);
  }

  static void vjp(Tape& tape, const Operand& a, const Operand& b) {
    tape.gradient(a, [](const Tensor& grad, const Operand& by) { return div(grad, by); }, b);
    tape.gradient(b, divisor_gradient, a, b.tensor());
  }
};

CheckError zero_divisor() {
  return {Fault::Value,
          "integer division by zero. Convert to a floating dtype to get infinity or NaN."};
}

struct CheckDivisor {
  static constexpr std::string_view schema = "prims::check_divisor(Tensor self) -> Tensor";
  static constexpr Form form = Form::Map;
  static constexpr bool is_check = true;
  static constexpr bool differentiable = false;

  static TensorType infer(const Tensor& x) { return type_like(type_of(x), x.dtype()); }

  static Expr lower(Lowering& loop, const Index& at, const Tensor& x) {
    const Expr divisor = loop.load(x, at);
    const Expr zero = loop.builder().value(0, DType::Int64);
    loop.check(cast(divisor, DType::Bool), zero_divisor(), zero, zero);
    return divisor;
  }
};

/// `b`, after making sure that it has no zero if the division is one of integers.
Operand checked_divisor(const Operand& a, const Operand& b) {
  if (is_floating(Operands(a, b).common_dtype(Domain::Numbers))) return b;
  if (b.is_tensor()) return call<CheckDivisor>(b.tensor());
  if (b.scalar().to_int() == 0) zero_divisor().raise();
  return b;
}

/// Whether a truncating division that leaves `rest` has rounded upward.
Expr rounded_up(const Expr& rest, const Expr& divisor) {
  const Expr zero = like(rest, 0);
  return (rest != zero) & ((rest < zero) != (divisor < zero));
}

/// `x` with no more precision than `dtype` has.
Expr rounded_to(const Expr& x, DType dtype) { return cast(cast(x, dtype), x.type()); }

template <class Definition>
struct RoundedQuotient : Pointwise<Definition, Domain::Numbers, Operand, Operand> {
  /// PyTorch rounds each step to a 16-bit dtype, unless the divisor is a single number.
  static Expr lower(Lowering& loop, const Index& at, const Operand& a, const Operand& b) {
    const DType dtype = loop.result_type().dtype;
    const ElementLoader load{.loop = loop, .at = at, .dtype = dtype, .keeps_precision = true};
    const bool is_single = !b.is_tensor() || always(b.tensor().numel() == 1);
    const Expr dividend = load(a);
    return cast(Definition::element(dividend, load(b), is_single ? dividend.type() : dtype), dtype);
  }

  static void vjp(Tape& tape, const Operand& a, const Operand& b) {
    tape.gradient(a, zero_gradient);
    tape.gradient(b, zero_gradient);
  }
};

struct DivTrunc : RoundedQuotient<DivTrunc> {
  static constexpr std::string_view schema =
      "prims::div_trunc(Tensor self, Tensor other) -> Tensor";
  static Expr element(const Expr& a, const Expr& b, DType steps) {
    return is_floating(a.type()) ? apply(Op::Trunc, rounded_to(a / b, steps)) : a / b;
  }
};

struct DivFloor : RoundedQuotient<DivFloor> {
  static constexpr std::string_view schema =
      "prims::div_floor(Tensor self, Tensor other) -> Tensor";

  static Expr element(const Expr& a, const Expr& b, DType steps) {
    const Expr rest = apply(Op::Rem, a, b);
    const Expr excess = cast(rounded_up(rest, b), a.type());
    if (!is_floating(a.type())) return a / b - excess;

    // Flooring `a / b` would be wrong where the division itself rounds up to an integer. Without
    // the exact remainder, the quotient is an integer but for its rounding.
    const Expr quotient = rounded_to(rounded_to(a - rest, steps) / b, steps);
    const Expr nearly = rounded_to(quotient - excess, steps);
    const Expr below = apply(Op::Floor, nearly);
    const Expr whole = below + cast(nearly - below > like(a, 0.5), a.type());
    const Expr zero = like(a, 0);
    return select(b == zero, a / b,
                  select(nearly == zero, apply(Op::CopySign, zero, a / b), whole));
  }
};

template <class Definition, Rounding rounding>
struct Rest : Pointwise<Definition, Domain::Numbers, Operand, Operand> {
  static Tensor divisor_gradient(const Tensor& grad, const Operand& a, const Operand& b) {
    return -grad * div(a, b, rounding);
  }

  static void vjp(Tape& tape, const Operand& a, const Operand& b) {
    tape.gradient(a, same_gradient);
    tape.gradient(b, divisor_gradient, a, b);
  }
};

struct RestTrunc : Rest<RestTrunc, Rounding::Trunc>, Applies<Op::Rem> {
  static constexpr std::string_view schema = "prims::fmod(Tensor self, Tensor other) -> Tensor";
};

struct RestFloor : Rest<RestFloor, Rounding::Floor> {
  static constexpr std::string_view schema =
      "prims::remainder(Tensor self, Tensor other) -> Tensor";
  static Expr element(const Expr& a, const Expr& b) {
    const Expr rest = apply(Op::Rem, a, b);
    return select(rounded_up(rest, b), rest + b, rest);
  }
};

template <class Unchecked>
struct Checked {
  static Tensor body(const Operand& a, const Operand& b) {
    return call<Unchecked>(a, checked_divisor(a, b));
  }
};

struct FloorDivide : Checked<DivFloor> {
  static constexpr std::string_view schema =
      "aten::floor_divide(Tensor self, Tensor other) -> Tensor";
};

struct Fmod : Checked<RestTrunc> {
  static constexpr std::string_view schema =
      "aten::fmod.Tensor(Tensor self, Tensor other) -> Tensor";
};

struct Remainder : Checked<RestFloor> {
  static constexpr std::string_view schema =
      "aten::remainder.Tensor(Tensor self, Tensor other) -> Tensor";
};

struct DivRounding {
  static constexpr std::string_view schema =
      "aten::div.Tensor_mode(Tensor self, Tensor other, *, str? rounding_mode) -> Tensor";

  static Tensor body(const Operand& a, const Operand& b, std::optional<std::string_view> mode) {
    if (!mode) return div(a, b);
    if (mode == "floor") return floor_divide(a, b);
    if (mode == "trunc") return Checked<DivTrunc>::body(a, b);
    fail<ValueError>(R"(the rounding mode is "{}", but must be "floor" or "trunc".)", *mode);
  }
};

std::string_view name_of(Rounding rounding) {
  return rounding == Rounding::Floor ? "floor" : "trunc";
}

}  // namespace

Tensor div(const Operand& a, const Operand& b, Rounding rounding) {
  if (rounding == Rounding::None) return call<Div>(a, b);
  return call<DivRounding>(a, b, name_of(rounding));
}

const Tensor& div_(const Tensor& x, const Operand& other, Rounding rounding) {
  if (rounding == Rounding::None) return call_in_place<Div>(x, other);
  return call_in_place<DivRounding>(x, other, name_of(rounding));
}

Tensor floor_divide(const Operand& a, const Operand& b) { return call<FloorDivide>(a, b); }
Tensor remainder(const Operand& a, const Operand& b) { return call<Remainder>(a, b); }
Tensor fmod(const Operand& a, const Operand& b) { return call<Fmod>(a, b); }

const Tensor& floor_divide_(const Tensor& x, const Operand& other) {
  return call_in_place<FloorDivide>(x, other);
}
const Tensor& remainder_(const Tensor& x, const Operand& other) {
  return call_in_place<Remainder>(x, other);
}
const Tensor& fmod_(const Tensor& x, const Operand& other) { return call_in_place<Fmod>(x, other); }

void detail::register_division(Registry& registry) {
  registry.add_with_in_place<Div, DivRounding, FloorDivide, Fmod, Remainder>();
  registry.add<CheckDivisor, DivTrunc, DivFloor, RestTrunc, RestFloor>();
}

}  // namespace taper
