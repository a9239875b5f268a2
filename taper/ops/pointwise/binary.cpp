#include "taper/ops/pointwise/binary.h"

#include <cmath>

#include <numbers>
#include "taper/ops/catalog.h"
#include "taper/ops/handles.h"
#include "taper/ops/pointwise/pointwise.h"
#include "taper/ops/preconditions.h"

namespace taper {
using namespace detail;
namespace {

template <class Definition, Domain domain>
using Binary = Pointwise<Definition, domain, Operand, Operand>;

Expr sum_of(const Expr& a, const Expr& b) { return a.type() == DType::Bool ? a | b : a + b; }
Expr product_of(const Expr& a, const Expr& b) { return a.type() == DType::Bool ? a & b : a * b; }

Tensor scaled(const Tensor& x, const Scalar& factor) {
  return is_constant(factor, 1) ? x : x * factor;
}

/// `a op alpha * b`, which spends no multiplication on the usual `alpha` of one.
template <class Definition, Domain domain>
struct ScaledSum : Pointwise<Definition, domain, Operand, Operand, Scalar> {
  static void check(DType dtype, const Operand& /*a*/, const Operand& /*b*/, const Scalar& alpha) {
    check_factor(alpha, "alpha", dtype);
  }

  static Expr lower(Lowering& loop, const Index& at, const Operand& a, const Operand& b,
                    const Scalar& alpha) {
    const ElementLoader load{.loop = loop, .at = at, .dtype = loop.result_type().dtype};
    const Expr first = load(a);
    const Expr second = is_constant(alpha, 1) ? load(b) : product_of(load(alpha), load(b));
    return cast(Definition::element(first, second), load.dtype);
  }
};

struct Add : ScaledSum<Add, Domain::Any> {
  static constexpr std::string_view schema =
      "aten::add.Tensor(Tensor self, Tensor other, *, Scalar alpha=1) -> Tensor";
  static constexpr OperatorTraits traits = {.linearity = Linearity::Linear};
  static constexpr auto element = sum_of;

  static void vjp(Tape& tape, const Operand& a, const Operand& b, const Scalar& alpha) {
    tape.gradient(a, same_gradient);
    tape.gradient(b, scaled, alpha);
  }
};

struct Sub : ScaledSum<Sub, Domain::Any>, Applies<Op::Sub> {
  static constexpr std::string_view schema =
      "aten::sub.Tensor(Tensor self, Tensor other, *, Scalar alpha=1) -> Tensor";
  static constexpr OperatorTraits traits = {.linearity = Linearity::Linear};

  static void check(DType dtype, const Operand& a, const Operand& b, const Scalar& alpha) {
    if (a.dtype() == DType::Bool || b.dtype() == DType::Bool) {
      fail<DTypeError>("cannot subtract bools. Use ^ for their difference, or ~ to invert a mask.");
    }
    ScaledSum::check(dtype, a, b, alpha);
  }

  static void vjp(Tape& tape, const Operand& a, const Operand& b, const Scalar& alpha) {
    tape.gradient(a, same_gradient);
    tape.gradient(b, [alpha](const Tensor& grad) { return -scaled(grad, alpha); });
  }
};

struct Mul : Binary<Mul, Domain::Any> {
  static constexpr std::string_view schema =
      "aten::mul.Tensor(Tensor self, Tensor other) -> Tensor";
  static constexpr OperatorTraits traits = {.linearity = Linearity::Bilinear};
  static constexpr bool keeps_precision = true;
  static constexpr auto element = product_of;

  static void vjp(Tape& tape, const Operand& a, const Operand& b) {
    tape.gradient(a, mul, b);
    tape.gradient(b, mul, a);
  }
};

struct Pow : Binary<Pow, Domain::Numbers>, Applies<Op::Pow> {
  static constexpr std::string_view schema = "prims::pow(Tensor self, Tensor exponent) -> Tensor";

  static Tensor base_gradient(const Tensor& grad, const Operand& x, const Operand& e) {
    if (e.is_tensor()) {
      const Tensor exponent = to(e.tensor(), grad.dtype());
      return where(exponent == 0, 0, grad * (exponent * pow(x, exponent - 1)));
    }
    const SymFloat exponent = e.scalar().to_float();
    if (surely(exponent == 0.0)) return zeros_like(grad);
    if (!depends_on_data(exponent)) return grad * (exponent * pow(x, exponent - 1.0));
    // Zero stays zero, as x ^ -1 could put NaN into higher derivatives.
    const SymFloat lowered = exponent - Scalar(exponent != 0.0).to_float();
    return where(scalar_tensor(exponent == 0.0), 0, grad * (exponent * pow(x, lowered)));
  }

  static Tensor exponent_gradient(const Tensor& grad, const Operand& x, const Tensor& e,
                                  const Tensor& y) {
    const Tensor base =
        x.is_tensor() ? to(x.tensor(), y.dtype()) : scalar_tensor(x.scalar(), y.dtype());
    return grad * where((base == 0) & (e >= 0), 0, y * log(base));
  }

  static void vjp(Tape& tape, const Operand& x, const Operand& e) {
    tape.gradient(x, base_gradient, x, e);
    tape.gradient(e, exponent_gradient, x, e.tensor(), tape.result());
  }
};

/// The powers that take a few products or a root, and are faster and often more exact that way.
struct SimplePow : Pointwise<SimplePow, Domain::Numbers, Tensor, double> {
  static constexpr std::string_view schema =
      "prims::simple_pow(Tensor self, float exponent) -> Tensor";

  static bool takes(double exponent) {
    const double size = std::abs(exponent);
    return size == 0.5 || size == 1 || size == 2 || exponent == 3;
  }

  static void check(DType dtype, const Tensor& /*x*/, double exponent) {
    need(takes(exponent) && (is_floating(dtype) || exponent >= 1), "a simple exponent");
  }

  static Expr element(const Expr& x, double exponent) {
    if (exponent < 0) return like(x, 1) / element(x, -exponent);
    if (exponent == 0.5) return apply(Op::Sqrt, x);
    if (exponent == 1) return x;
    return exponent == 2 ? x * x : x * x * x;
  }

  static void vjp(Tape& tape, const Tensor& x, double exponent) {
    tape.gradient(x, Pow::base_gradient, Operand(x), Operand(exponent));
  }
};

struct Power {
  static constexpr std::string_view schema =
      "aten::pow.Tensor_Tensor(Tensor self, Tensor exponent) -> Tensor";

  static Tensor body(const Operand& x, const Operand& e) {
    if (e.is_tensor()) return call<Pow>(x, e);
    const DType dtype = Operands(x, e).common_dtype(Domain::Numbers);
    if (is_integer(dtype) && e.scalar().to_int() < 0) {
      fail<ValueError>("cannot raise integers to the negative power {}. Pass a float exponent.",
                       e.scalar());
    }
    if (x.is_tensor() && e.scalar().is_constant()) {
      const double exponent = e.scalar().to_float().value();
      if (SimplePow::takes(exponent)) return call<SimplePow>(to(x.tensor(), dtype), exponent);
    }
    return call<Pow>(x, e);
  }
};

struct Atan2 : Binary<Atan2, Domain::ToFloats>, Applies<Op::Atan2> {
  static constexpr std::string_view schema = "aten::atan2(Tensor self, Tensor other) -> Tensor";

  /// `grad * a / (a^2 + b^2)`, and zero at the origin.
  static Tensor turn(const Tensor& grad, const Operand& a, const Operand& b) {
    const auto squared = [&](const Operand& v) {
      return square(v.is_tensor() ? to(v.tensor(), grad.dtype())
                                  : scalar_tensor(v.scalar(), grad.dtype()));
    };
    const Tensor norm = squared(a) + squared(b);
    return mul(grad, a) * where(norm == 0, 0, reciprocal(norm));
  }

  static void vjp(Tape& tape, const Operand& y, const Operand& x) {
    tape.gradient(y, turn, x, y);
    tape.gradient(
        x, [](const Tensor& grad, const Operand& a, const Operand& b) { return -turn(grad, a, b); },
        y, x);
  }
};

/// `loses(a, b)` tells where the result is not `a`.
template <class Definition, Op op, Tensor (*loses)(const Operand&, const Operand&)>
struct ExtremeOfTwo : Binary<Definition, Domain::Any>, Applies<op> {
  static Tensor share(const Tensor& grad, const Operand& own, const Operand& other) {
    return where(loses(own, other), 0, where(eq(own, other), grad / 2, grad));
  }

  static void vjp(Tape& tape, const Operand& a, const Operand& b) {
    tape.gradient(a, share, a, b);
    tape.gradient(b, share, b, a);
  }
};

struct Minimum : ExtremeOfTwo<Minimum, Op::Min, gt> {
  static constexpr std::string_view schema = "aten::minimum(Tensor self, Tensor other) -> Tensor";
};

struct Maximum : ExtremeOfTwo<Maximum, Op::Max, lt> {
  static constexpr std::string_view schema = "aten::maximum(Tensor self, Tensor other) -> Tensor";
};

struct CopySign : Pointwise<CopySign, Domain::ToFloats, Operand, Operand>, Applies<Op::CopySign> {
  static constexpr std::string_view schema =
      "aten::copysign.Tensor(Tensor self, Tensor other) -> Tensor";
  static Tensor backward(const Tensor& grad, const Tensor& x, const Tensor& y) {
    return grad * (sign(x) * sign(y));
  }
  static void vjp(Tape& tape, const Operand& x, const Operand& other) {
    tape.gradient(x, backward, x.tensor(), tape.result());
    tape.gradient(other, zero_gradient);
  }
};

struct Hypot : Pointwise<Hypot, Domain::Floats, Tensor, Tensor> {
  static constexpr std::string_view schema = "aten::hypot(Tensor self, Tensor other) -> Tensor";
  // Squaring the sides would overflow.
  static Expr element(const Expr& a, const Expr& b) {
    const Expr first = apply(Op::Abs, a);
    const Expr second = apply(Op::Abs, b);
    const Expr longer = apply(Op::Max, first, second);
    const Expr ratio = apply(Op::Min, first, second) / longer;
    const Expr length = longer * apply(Op::Sqrt, like(a, 1) + ratio * ratio);
    const Expr endless = like(a, infinity);
    return select((first == endless) | (second == endless), endless,
                  select(longer == like(a, 0), longer, length));
  }
  static Tensor backward(const Tensor& grad, const Tensor& side, const Tensor& y) {
    return grad * (side / y);
  }
  static void vjp(Tape& tape, const Tensor& a, const Tensor& b) {
    tape.gradient(a, backward, a, tape.result());
    tape.gradient(b, backward, b, tape.result());
  }
};

struct LogAddExp : Pointwise<LogAddExp, Domain::Floats, Tensor, Tensor> {
  static constexpr std::string_view schema = "aten::logaddexp(Tensor self, Tensor other) -> Tensor";
  static Expr element(const Expr& a, const Expr& b) {
    const Expr gap = select(a == b, like(a, 0), apply(Op::Abs, a - b));  // Even between infinities.
    return apply(Op::Max, a, b) + apply(Op::Log1p, apply(Op::Exp, -gap));
  }
  static Tensor share(const Tensor& grad, const Tensor& own, const Tensor& other) {
    return grad * sigmoid(widen(own) - other);
  }
  static void vjp(Tape& tape, const Tensor& a, const Tensor& b) {
    tape.gradient(a, share, a, b);
    tape.gradient(b, share, b, a);
  }
};

/// NaN loses to any number. The gradient is that of `maximum` or `minimum`.
template <bool is_max>
struct ExtremeNumber {
  static constexpr std::string_view schema =
      is_max ? "aten::fmax(Tensor self, Tensor other) -> Tensor"
             : "aten::fmin(Tensor self, Tensor other) -> Tensor";
  static Tensor loses(const Tensor& own, const Tensor& other) {
    return is_max ? own < other : own > other;
  }
  static Tensor body(const Tensor& a, const Tensor& b) {
    return where(loses(a, b) | isnan(a), b, a);
  }
  static Tensor share(const Tensor& grad, const Tensor& own, const Tensor& other) {
    return where(loses(own, other), 0, where(own == other, grad / 2, grad));
  }
  static void vjp(Tape& tape, const Tensor& a, const Tensor& b) {
    tape.gradient(a, share, a, b);
    tape.gradient(b, share, b, a);
  }
};

Tensor logaddexp2(const Tensor& a, const Tensor& b) {
  const DType dtype = Operands(a, b).common_dtype(Domain::Floats);
  const auto natural = [&](const Tensor& x) { return widen_to(x, dtype) * std::numbers::ln2; };
  return to(call<LogAddExp>(natural(a), natural(b)) / std::numbers::ln2, dtype);
}

/// The power goes on in two halves, as it may overflow where the product does not.
Tensor ldexp(const Tensor& x, const Tensor& exponent) {
  const DType dtype = Operands(x, exponent).common_dtype(Domain::ToFloats);
  const Tensor whole = widen_to(exponent, dtype);
  if (is_floating(exponent.dtype())) return to(widen_to(x, dtype) * pow(2, whole), dtype);
  const Tensor half = trunc(whole / 2);
  return to(widen_to(x, dtype) * pow(2, half) * pow(2, whole - half), dtype);
}

Tensors frexp(const Tensor& x) {
  check_floating(x);
  const Tensor size = abs(to(detach(x), DType::Float64));
  // The logarithm may round up to the next integer.
  const Tensor guess = to(floor(log2(size)), DType::Int32);
  const Tensor exponent =
      where((size == 0) | ~isfinite(size), 0, guess + (ldexp(size, -guess) >= 1));
  return {ldexp(x, -exponent), exponent};
}

}  // namespace

Tensor add(const Operand& a, const Operand& b, const Scalar& alpha) {
  return call<Add>(a, b, alpha);
}
Tensor sub(const Operand& a, const Operand& b, const Scalar& alpha) {
  return call<Sub>(a, b, alpha);
}
Tensor mul(const Operand& a, const Operand& b) { return call<Mul>(a, b); }
Tensor pow(const Operand& base, const Operand& exponent) { return call<Power>(base, exponent); }
Tensor atan2(const Operand& y, const Operand& x) { return call<Atan2>(y, x); }
Tensor minimum(const Operand& a, const Operand& b) { return call<Minimum>(a, b); }
Tensor maximum(const Operand& a, const Operand& b) { return call<Maximum>(a, b); }

const Tensor& add_(const Tensor& x, const Operand& other, const Scalar& alpha) {
  return call_in_place<Add>(x, other, alpha);
}
const Tensor& sub_(const Tensor& x, const Operand& other, const Scalar& alpha) {
  return call_in_place<Sub>(x, other, alpha);
}
const Tensor& mul_(const Tensor& x, const Operand& other) { return call_in_place<Mul>(x, other); }
const Tensor& pow_(const Tensor& x, const Operand& exponent) {
  return call_in_place<Power>(x, exponent);
}
const Tensor& atan2_(const Tensor& y, const Operand& x) { return call_in_place<Atan2>(y, x); }

const Operator& detail::add_operator() { return operator_of<Add>(); }
const Operator& detail::copysign_operator() { return operator_of<CopySign>(); }
const Operator& detail::hypot_operator() { return operator_of<Hypot>(); }

void detail::register_binary(Registry& registry) {
  registry.add_with_in_place<Add, Sub, Mul, Power, Atan2>();
  registry.add<Minimum, Maximum>();
  registry.add<Pow, SimplePow>();
  registry.add_with_in_place<CopySign, Hypot>();
  registry.add<LogAddExp, ExtremeNumber<true>, ExtremeNumber<false>>();

  Catalog catalog(registry);
  constexpr InPlace too = InPlace::Too;
  catalog.add("aten::logaddexp2(Tensor self, Tensor other) -> Tensor", logaddexp2);
  catalog.add("aten::ldexp.Tensor(Tensor self, Tensor other) -> Tensor", ldexp,
              {.default_dtype = DefaultDType::Never}, too);
  catalog.add(
      "aten::rsub.Tensor(Tensor self, Tensor other, Scalar alpha=1) -> Tensor",
      [](const Operand& a, const Operand& b, const Scalar& alpha) { return sub(b, a, alpha); });
  catalog.add(
      "aten::float_power.Tensor_Tensor(Tensor self, Tensor exponent) -> Tensor",
      [](const Operand& x, const Operand& exponent) {
        return pow(widen_to(x, DType::Float64), widen_to(exponent, DType::Float64));
      },
      {.default_dtype = DefaultDType::Never}, too);
  catalog.add(
      "aten::heaviside(Tensor self, Tensor values) -> Tensor",
      [](const Tensor& x, const Tensor& values) {
        check_same_dtype(x, "the input", values, "the tensor of values");
        return where(x == 0, values, flat_in(x, x > 0));
      },
      too);
  catalog.add("aten::frexp.Tensor(Tensor self) -> (Tensor mantissa, Tensor exponent)", frexp);
}

}  // namespace taper
