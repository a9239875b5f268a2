#include "taper/ops/pointwise/unary.h"

#include <limits>
#include <numbers>

#include <cmath>
#include "taper/ops/catalog.h"
#include "taper/ops/pointwise/pointwise.h"

namespace taper {
using namespace detail;
namespace {

Tensor erf_slope(const Tensor& x) { return 2 * std::numbers::inv_sqrtpi * exp(-(x * x)); }

struct Abs : Unary<Abs, Domain::Numbers, Saves::Input>, Applies<Op::Abs> {
  static constexpr std::string_view schema = "aten::abs(Tensor self) -> Tensor";
  static Tensor backward(const Tensor& grad, const Tensor& x) { return grad * sign(x); }
};

struct Neg : Unary<Neg, Domain::Numbers, Saves::Nothing>, Applies<Op::Neg> {
  static constexpr std::string_view schema = "aten::neg(Tensor self) -> Tensor";
  static constexpr OperatorTraits traits = {.linearity = Linearity::Linear};
  static Tensor backward(const Tensor& grad) { return -grad; }
};

struct Reciprocal : Smooth<Reciprocal, Saves::Result> {
  static constexpr std::string_view schema = "aten::reciprocal(Tensor self) -> Tensor";
  static Expr element(const Expr& x) { return like(x, 1) / x; }
  static Tensor backward(const Tensor& grad, const Tensor& y) { return -grad * (y * y); }
};

struct Sqrt : Smooth<Sqrt, Saves::Result>, Applies<Op::Sqrt> {
  static constexpr std::string_view schema = "aten::sqrt(Tensor self) -> Tensor";
  static Tensor backward(const Tensor& grad, const Tensor& y) { return grad / (2 * y); }
};

struct Rsqrt : Smooth<Rsqrt, Saves::Result> {
  static constexpr std::string_view schema = "aten::rsqrt(Tensor self) -> Tensor";
  static Expr element(const Expr& x) { return like(x, 1) / apply(Op::Sqrt, x); }
  static Tensor backward(const Tensor& grad, const Tensor& y) { return -0.5 * grad * pow(y, 3); }
};

struct Exp : Smooth<Exp, Saves::Result>, Applies<Op::Exp> {
  static constexpr std::string_view schema = "aten::exp(Tensor self) -> Tensor";
  static Tensor backward(const Tensor& grad, const Tensor& y) { return grad * y; }
};

struct Expm1 : Smooth<Expm1, Saves::Result>, Applies<Op::Expm1> {
  static constexpr std::string_view schema = "aten::expm1(Tensor self) -> Tensor";
  static Tensor backward(const Tensor& grad, const Tensor& y) { return grad * (y + 1); }
};

struct Log : Smooth<Log, Saves::Input>, Applies<Op::Log> {
  static constexpr std::string_view schema = "aten::log(Tensor self) -> Tensor";
  static Tensor backward(const Tensor& grad, const Tensor& x) { return grad / x; }
};

struct Log1p : Smooth<Log1p, Saves::Input>, Applies<Op::Log1p> {
  static constexpr std::string_view schema = "aten::log1p(Tensor self) -> Tensor";
  static Tensor backward(const Tensor& grad, const Tensor& x) { return grad / (x + 1); }
};

struct Log2 : Smooth<Log2, Saves::Input>, Applies<Op::Log2> {
  static constexpr std::string_view schema = "aten::log2(Tensor self) -> Tensor";
  static Tensor backward(const Tensor& grad, const Tensor& x) {
    return grad / (x * std::numbers::ln2);
  }
};

struct Log10 : Smooth<Log10, Saves::Input>, Applies<Op::Log10> {
  static constexpr std::string_view schema = "aten::log10(Tensor self) -> Tensor";
  static Tensor backward(const Tensor& grad, const Tensor& x) {
    return grad / (x * std::numbers::ln10);
  }
};

struct Erf : Smooth<Erf, Saves::Input>, Applies<Op::Erf> {
  static constexpr std::string_view schema = "aten::erf(Tensor self) -> Tensor";
  static Tensor backward(const Tensor& grad, const Tensor& x) { return grad * erf_slope(x); }
};

struct Erfc : Smooth<Erfc, Saves::Input>, Applies<Op::Erfc> {
  static constexpr std::string_view schema = "aten::erfc(Tensor self) -> Tensor";
  static Tensor backward(const Tensor& grad, const Tensor& x) { return -grad * erf_slope(x); }
};

struct Square {
  static constexpr std::string_view schema = "aten::square(Tensor self) -> Tensor";
  static Tensor body(const Tensor& x) { return pow(x, 2); }
};

struct Sign : Unary<Sign, Domain::Any, Saves::Nothing> {
  static constexpr std::string_view schema = "aten::sign(Tensor self) -> Tensor";
  static Expr element(const Expr& x) {
    if (x.type() == DType::Bool) return x;
    return cast(x > like(x, 0), x.type()) - cast(x < like(x, 0), x.type());
  }
  static constexpr auto backward = zero_gradient;
};

template <class Definition, Op op>
struct Rounds : Unary<Definition, Domain::Numbers, Saves::Nothing> {
  static Expr element(const Expr& x) { return is_floating(x.type()) ? apply(op, x) : x; }
  static constexpr auto backward = zero_gradient;
};

struct Floor : Rounds<Floor, Op::Floor> {
  static constexpr std::string_view schema = "aten::floor(Tensor self) -> Tensor";
};

struct Ceil : Rounds<Ceil, Op::Ceil> {
  static constexpr std::string_view schema = "aten::ceil(Tensor self) -> Tensor";
};

struct Trunc : Rounds<Trunc, Op::Trunc> {
  static constexpr std::string_view schema = "aten::trunc(Tensor self) -> Tensor";
};

struct Round : Rounds<Round, Op::Round> {
  static constexpr std::string_view schema = "aten::round(Tensor self) -> Tensor";
};

struct Frac : Unary<Frac, Domain::Floats, Saves::Nothing> {
  static constexpr std::string_view schema = "aten::frac(Tensor self) -> Tensor";
  static Expr element(const Expr& x) { return x - apply(Op::Trunc, x); }
  static constexpr auto backward = same_gradient;
};

struct IsNan : Discrete<IsNan, Domain::Comparison, Tensor> {
  static constexpr std::string_view schema = "aten::isnan(Tensor self) -> Tensor";
  static Expr element(const Expr& x) { return x != x; }  // NOLINT(misc-redundant-expression)
};

struct IsInf : Discrete<IsInf, Domain::Comparison, Tensor> {
  static constexpr std::string_view schema = "aten::isinf(Tensor self) -> Tensor";
  static Expr element(const Expr& x) {
    return is_floating(x.type()) ? apply(Op::Abs, x) == like(x, infinity) : like(x, false);
  }
};

struct IsFinite : Discrete<IsFinite, Domain::Comparison, Tensor> {
  static constexpr std::string_view schema = "aten::isfinite(Tensor self) -> Tensor";
  static Expr element(const Expr& x) {
    return is_floating(x.type()) ? apply(Op::Abs, x) < like(x, infinity) : like(x, true);
  }
};

struct NanToNum {
  static constexpr std::string_view schema =
      "aten::nan_to_num(Tensor self, float? nan=None, float? posinf=None, float? neginf=None) "
      "-> Tensor";

  static Tensor body(const Tensor& x, std::optional<double> nan, std::optional<double> posinf,
                     std::optional<double> neginf) {
    if (!is_floating(x.dtype())) return clone(x);
    const double largest = largest_finite(x.dtype());
    Tensor result = where(isnan(x), nan.value_or(0), x);
    result = where(x == infinity, posinf.value_or(largest), result);
    return where(x == -infinity, neginf.value_or(-largest), result);
  }
};

Tensor signbit(const Tensor& x) {
  return is_floating(x.dtype()) ? call<CopySign>(1, detach(x)) < 0 : x < 0;
}

Tensor round_to_decimals(const Tensor& x, int64_t decimals) {
  if (decimals == 0) return round(x);
  check_floating(x);
  const double scale = std::pow(10.0, std::abs(static_cast<double>(decimals)));
  const Tensor wide = widen(x);
  return to(decimals > 0 ? round(wide * scale) / scale : round(wide / scale) * scale, x.dtype());
}

}  // namespace

Tensor abs(const Tensor& x) { return call<Abs>(x); }
Tensor neg(const Tensor& x) { return call<Neg>(x); }
Tensor reciprocal(const Tensor& x) { return call<Reciprocal>(x); }
Tensor sqrt(const Tensor& x) { return call<Sqrt>(x); }
Tensor rsqrt(const Tensor& x) { return call<Rsqrt>(x); }
Tensor exp(const Tensor& x) { return call<Exp>(x); }
Tensor expm1(const Tensor& x) { return call<Expm1>(x); }
Tensor log(const Tensor& x) { return call<Log>(x); }
Tensor log1p(const Tensor& x) { return call<Log1p>(x); }
Tensor log2(const Tensor& x) { return call<Log2>(x); }
Tensor log10(const Tensor& x) { return call<Log10>(x); }
Tensor erf(const Tensor& x) { return call<Erf>(x); }
Tensor erfc(const Tensor& x) { return call<Erfc>(x); }
Tensor sign(const Tensor& x) { return call<Sign>(x); }
Tensor floor(const Tensor& x) { return call<Floor>(x); }
Tensor ceil(const Tensor& x) { return call<Ceil>(x); }
Tensor trunc(const Tensor& x) { return call<Trunc>(x); }
Tensor round(const Tensor& x) { return call<Round>(x); }
Tensor frac(const Tensor& x) { return call<Frac>(x); }
Tensor square(const Tensor& x) { return call<Square>(x); }
Tensor isnan(const Tensor& x) { return call<IsNan>(x); }
Tensor isinf(const Tensor& x) { return call<IsInf>(x); }
Tensor isfinite(const Tensor& x) { return call<IsFinite>(x); }

const Tensor& abs_(const Tensor& x) { return call_in_place<Abs>(x); }
const Tensor& neg_(const Tensor& x) { return call_in_place<Neg>(x); }
const Tensor& reciprocal_(const Tensor& x) { return call_in_place<Reciprocal>(x); }
const Tensor& sqrt_(const Tensor& x) { return call_in_place<Sqrt>(x); }
const Tensor& rsqrt_(const Tensor& x) { return call_in_place<Rsqrt>(x); }
const Tensor& exp_(const Tensor& x) { return call_in_place<Exp>(x); }
const Tensor& expm1_(const Tensor& x) { return call_in_place<Expm1>(x); }
const Tensor& log_(const Tensor& x) { return call_in_place<Log>(x); }
const Tensor& log1p_(const Tensor& x) { return call_in_place<Log1p>(x); }
const Tensor& log2_(const Tensor& x) { return call_in_place<Log2>(x); }
const Tensor& log10_(const Tensor& x) { return call_in_place<Log10>(x); }
const Tensor& erf_(const Tensor& x) { return call_in_place<Erf>(x); }
const Tensor& erfc_(const Tensor& x) { return call_in_place<Erfc>(x); }
const Tensor& sign_(const Tensor& x) { return call_in_place<Sign>(x); }
const Tensor& floor_(const Tensor& x) { return call_in_place<Floor>(x); }
const Tensor& ceil_(const Tensor& x) { return call_in_place<Ceil>(x); }
const Tensor& trunc_(const Tensor& x) { return call_in_place<Trunc>(x); }
const Tensor& round_(const Tensor& x) { return call_in_place<Round>(x); }
const Tensor& frac_(const Tensor& x) { return call_in_place<Frac>(x); }
const Tensor& square_(const Tensor& x) { return call_in_place<Square>(x); }

Tensor nan_to_num(const Tensor& x, std::optional<double> nan, std::optional<double> posinf,
                  std::optional<double> neginf) {
  return call<NanToNum>(x, nan, posinf, neginf);
}

const Tensor& nan_to_num_(const Tensor& x, std::optional<double> nan, std::optional<double> posinf,
                          std::optional<double> neginf) {
  return call_in_place<NanToNum>(x, nan, posinf, neginf);
}

void detail::register_unary(Registry& registry) {
  registry.add_with_in_place<Abs, Neg, Reciprocal, Sqrt, Rsqrt, Exp, Expm1, Log, Log1p, Log2, Log10,
                             Erf, Erfc, Sign, Floor, Ceil, Trunc, Round, Frac, Square, NanToNum>();
  registry.add<IsNan, IsInf>();
  registry.add<IsFinite>();

  Catalog catalog(registry);
  constexpr InPlace too = InPlace::Too;
  catalog.add(
      "aten::exp2(Tensor self) -> Tensor", [](const Tensor& x) { return pow(2.0, x); }, too);
  catalog.add("aten::round.decimals(Tensor self, *, int decimals) -> Tensor", round_to_decimals,
              too);
  catalog.add("aten::positive(Tensor(a) self) -> Tensor(a)", [](const Tensor& x) { return x; });
  catalog.add("aten::signbit(Tensor self) -> Tensor", signbit);
  catalog.add("aten::isposinf(Tensor self) -> Tensor",
              [](const Tensor& x) { return x == infinity; });
  catalog.add("aten::isneginf(Tensor self) -> Tensor",
              [](const Tensor& x) { return x == -infinity; });
}

}  // namespace taper
