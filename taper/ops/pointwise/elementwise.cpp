// Further functions of each element.

#include <cmath>
#include <numbers>

#include "taper/ops/catalog.h"

namespace taper::detail::by_name {
namespace {

using std::numbers::pi;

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

/// `x * log(y + shift)`, which is zero where `x` is.
template <class Definition, int shift>
struct TimesLog : Pointwise<Definition, Domain::ToFloats, Operand, Operand> {
  /// The logarithm is rounded to `dtype`, as in PyTorch.
  static Expr product(const Expr& x, const Expr& y, DType dtype) {
    const Expr is_number = apply(Op::Eq, y, y);
    const Expr logarithm = cast(apply(shift == 0 ? Op::Log : Op::Log1p, y), dtype);
    return select((x == like(x, 0)) & is_number, like(x, 0), x * cast(logarithm, x.type()));
  }
  static Expr lower(Lowering& loop, const Index& at, const Operand& x, const Operand& y) {
    const ElementLoader load{.loop = loop, .at = at, .dtype = loop.result_type().dtype};
    const Expr factor = load(x);
    return cast(product(factor, load(y), load.dtype), load.dtype);
  }
  static Tensor factor_gradient(const Tensor& grad, const Operand& x, const Operand& y) {
    return where(eq(x, 0) & le(y, -shift), 0, call<Definition>(grad, y));
  }
  static Tensor log_gradient(const Tensor& grad, const Operand& x, const Tensor& y) {
    return mul(widen(grad), x) / (widen(y) + shift);
  }
  static void vjp(Tape& tape, const Operand& x, const Operand& y) {
    tape.gradient(x, factor_gradient, x, y);
    tape.gradient(y, log_gradient, x, y.tensor());
  }
};

struct XLogY : TimesLog<XLogY, 0> {
  static constexpr std::string_view schema =
      "aten::xlogy.Tensor(Tensor self, Tensor other) -> Tensor";
};

struct XLog1pY : TimesLog<XLog1pY, 1> {
  static constexpr std::string_view schema =
      "aten::special_xlog1py(Tensor self, Tensor other) -> Tensor";
};

struct Entropy : Smooth<Entropy, Saves::Input> {
  static constexpr std::string_view schema = "aten::special_entr(Tensor self) -> Tensor";
  static Expr element(const Expr& x) {
    return select(x < like(x, 0), like(x, -infinity), XLogY::product(-x, x, x.type()));
  }
  static Tensor backward(const Tensor& grad, const Tensor& x) {
    return grad * (-1 - log(widen(x)));
  }
};

struct Logit {
  static constexpr std::string_view schema = "aten::logit(Tensor self, float? eps=None) -> Tensor";
  static bool limits(std::optional<double> eps) { return eps >= 0; }
  static Tensor body(const Tensor& x, std::optional<double> eps) {
    Tensor p = widen_to(x, floating_dtype(x));
    if (limits(eps)) p = where(p < *eps, *eps, where(p > 1 - *eps, 1 - *eps, p));
    return to(log(p / (1 - p)), floating_dtype(x));
  }
  static Tensor backward(const Tensor& grad, const Tensor& x, std::optional<double> eps) {
    const Tensor p = widen(x);
    const double low = limits(eps) ? *eps : 0;
    return where((p < low) | (p > 1 - low), limits(eps) ? 0 : not_a_number, grad / (p * (1 - p)));
  }
  static void vjp(Tape& tape, const Tensor& x, std::optional<double> eps) {
    tape.gradient(x, backward, x, eps);
  }
};

Tensor signbit(const Tensor& x) {
  return is_floating(x.dtype()) ? call<CopySign>(1, detach(x)) < 0 : x < 0;
}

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

Tensor sinc(const Tensor& x) {
  const Tensor angle = widen_to(x, floating_dtype(x)) * pi;
  const Tensor is_zero = angle == 0;
  const Tensor safe = where(is_zero, 1, angle);
  // The start of the series gives the derivatives at zero.
  return to(where(is_zero, 1 - (square(angle) / 6), sin(safe) / safe), floating_dtype(x));
}

Tensor round_to_decimals(const Tensor& x, int64_t decimals) {
  if (decimals == 0) return round(x);
  check_floating(x);
  const double scale = std::pow(10.0, std::abs(static_cast<double>(decimals)));
  const Tensor wide = widen(x);
  return to(decimals > 0 ? round(wide * scale) / scale : round(wide / scale) * scale, x.dtype());
}

Tensor isclose(const Tensor& a, const Tensor& b, double rtol, double atol, bool equal_nan) {
  check_same_dtype(a, "the input", b, "the other");
  if (!(rtol >= 0 && atol >= 0)) fail<ValueError>("rtol and atol must not be negative.");
  const Tensor other = to(detach(b), floating_dtype(b));
  const Tensor error = abs(to(detach(a), other.dtype()) - other);
  const Tensor close = (a == b) | (isfinite(error) & (error <= abs(other * rtol) + atol));
  return equal_nan ? close | (isnan(a) & isnan(b)) : close;
}

void add_binary_functions(Catalog& catalog) {
  constexpr InPlace too = InPlace::Too;
  catalog.registry().add_with_in_place<CopySign, Hypot, XLogY>();
  catalog.registry().add<LogAddExp, XLog1pY, ExtremeNumber<true>, ExtremeNumber<false>>();
  catalog.add("aten::logaddexp2(Tensor self, Tensor other) -> Tensor", logaddexp2);
  catalog.add("aten::ldexp.Tensor(Tensor self, Tensor other) -> Tensor", ldexp, too);
  catalog.add(
      "aten::rsub.Tensor(Tensor self, Tensor other, Scalar alpha=1) -> Tensor",
      [](const Operand& a, const Operand& b, const Scalar& alpha) { return sub(b, a, alpha); });
  catalog.add(
      "aten::clamp_min.Tensor(Tensor self, Tensor min) -> Tensor",
      [](const Tensor& x, const Operand& low) { return clamp(x, low); }, too);
  catalog.add(
      "aten::clamp_max.Tensor(Tensor self, Tensor max) -> Tensor",
      [](const Tensor& x, const Operand& high) { return clamp(x, std::nullopt, high); }, too);
  catalog.add(
      "aten::float_power.Tensor_Tensor(Tensor self, Tensor exponent) -> Tensor",
      [](const Operand& x, const Operand& exponent) {
        return pow(widen_to(x, DType::Float64), widen_to(exponent, DType::Float64));
      },
      too);
  catalog.add(
      "aten::heaviside(Tensor self, Tensor values) -> Tensor",
      [](const Tensor& x, const Tensor& values) {
        check_same_dtype(x, "the input", values, "the tensor of values");
        return where(x == 0, values, flat_in(x, x > 0));
      },
      too);
  catalog.add(
      "aten::isclose(Tensor self, Tensor other, float rtol=1e-05, float atol=1e-08, "
      "bool equal_nan=False) -> Tensor",
      isclose);
}

}  // namespace

Tensor xlogy(const Operand& x, const Operand& y) { return call<XLogY>(x, y); }

void add_elementwise(Catalog& catalog) {
  constexpr InPlace too = InPlace::Too;
  catalog.registry().add<Entropy>();
  catalog.registry().add_with_in_place<Logit>();
  catalog.add(
      "aten::exp2(Tensor self) -> Tensor", [](const Tensor& x) { return pow(2.0, x); }, too);
  catalog.add(
      "aten::deg2rad(Tensor self) -> Tensor", [](const Tensor& x) { return x * (pi / 180); }, too);
  catalog.add(
      "aten::rad2deg(Tensor self) -> Tensor", [](const Tensor& x) { return x * (180 / pi); }, too);
  catalog.add("aten::sinc(Tensor self) -> Tensor", sinc, too);
  catalog.add("aten::round.decimals(Tensor self, *, int decimals) -> Tensor", round_to_decimals,
              too);
  catalog.add("aten::frexp.Tensor(Tensor self) -> (Tensor mantissa, Tensor exponent)", frexp);
  catalog.add("aten::angle(Tensor self) -> Tensor", [](const Tensor& x) {
    return where(isnan(x), x, to(x < 0, floating_dtype(x)) * pi);
  });
  catalog.add("aten::signbit(Tensor self) -> Tensor", signbit);
  catalog.add("aten::isposinf(Tensor self) -> Tensor",
              [](const Tensor& x) { return x == infinity; });
  catalog.add("aten::isneginf(Tensor self) -> Tensor",
              [](const Tensor& x) { return x == -infinity; });
  catalog.add("aten::isreal(Tensor self) -> Tensor",
              [](const Tensor& x) { return ones_like(x, DType::Bool); });
  add_binary_functions(catalog);
}

}  // namespace taper::detail::by_name
