// The functions of `torch.special`. Those without a formula run as library calls in float64, and so
// do not fuse.

#include <algorithm>
#include <cmath>
#include <numbers>
#include "taper/ops/catalog.h"
#include "taper/ops/pointwise/pointwise.h"
#include "taper/ops/pointwise/special_math.h"
#include "taper/ops/preconditions.h"

namespace taper {
using namespace detail;
namespace {

enum class Special : uint8_t {
  LogGamma,
  Polygamma,
  InverseErf,
  ScaledErfc,
  LogNormalCdf,
  NormalQuantile,
  BesselI,
  ScaledBesselI,
};

Tensor special_function(const Tensor& x, Special function, int64_t order = 0);

struct SpecialFunction {
  static constexpr std::string_view schema =
      "prims::special_function(Tensor self, int function, int order) -> Tensor";
  static constexpr Form form = Form::Host;

  static TensorTypes infer(const Tensor& x, Special function, int64_t order) {
    need_choice(function, Special::ScaledBesselI);
    need(function < Special::BesselI || order <= 1, "a Bessel function of order 0 or 1");
    if (order < 0) fail<ValueError>("the order is {}, but must not be negative.", order);
    if (order > special::max_order) fail<ValueError>("the order {} is unsupported.", order);
    return {contiguous_type(DType::Float64, x.sizes())};
  }

  static double evaluate(double x, Special function, int64_t order) {
    switch (function) {
      case Special::LogGamma: return special::log_gamma(x);
      case Special::Polygamma: return special::polygamma(order, x);
      case Special::InverseErf: return special::inverse_erf(x);
      case Special::ScaledErfc: return special::scaled_erfc(x);
      case Special::LogNormalCdf: return special::log_normal_cdf(x);
      case Special::NormalQuantile: return special::normal_quantile(x);
      case Special::BesselI: return special::scaled_bessel_i(order, x) * std::exp(std::abs(x));
      case Special::ScaledBesselI: break;
    }
    return special::scaled_bessel_i(order, x);
  }

  static void run(const Results& results, const Tensor& x, Special function, int64_t order) {
    std::ranges::transform(x.to_vector<double>(), results.front().data_ptr<double>(),
                           [&](double value) { return evaluate(value, function, order); });
  }

  static Tensor bessel_slope(const Tensor& x, const Tensor& y, Special function, int64_t order) {
    Tensor slope = special_function(x, function, 1 - order);
    if (order == 1) slope = slope - where(x == 0, 0.5, y / where(x == 0, 1, x));
    return function == Special::BesselI ? slope : slope - (sign(x) * y);
  }

  static Tensor slope(const Tensor& x, const Tensor& y, Special function, int64_t order) {
    constexpr double inv_sqrtpi = std::numbers::inv_sqrtpi;
    constexpr double peak_density = inv_sqrtpi / std::numbers::sqrt2;
    switch (function) {
      case Special::LogGamma: return special_function(x, Special::Polygamma);
      case Special::Polygamma: return special_function(x, Special::Polygamma, order + 1);
      case Special::InverseErf: return exp(y * y) / (2 * inv_sqrtpi);
      case Special::ScaledErfc: return 2 * ((x * y) - inv_sqrtpi);
      case Special::LogNormalCdf: return exp(-(y + (x * x / 2))) * peak_density;
      case Special::NormalQuantile: return exp(y * y / 2) / peak_density;
      default: return bessel_slope(x, y, function, order);
    }
  }

  static void vjp(Tape& tape, const Tensor& x, Special function, int64_t order) {
    const auto backward = [=](const Tensor& grad, const Tensor& input, const Tensor& y) {
      return grad * slope(to(input, DType::Float64), y, function, order);
    };
    tape.gradient(x, backward, x, tape.result());
  }
};

Tensor special_function(const Tensor& x, Special function, int64_t order) {
  return to(call<SpecialFunction>(x, function, order).front(), floating_dtype(x));
}

template <Special function, int order = 0>
void add_special(Catalog& catalog, std::string_view name, InPlace in_place = InPlace::No) {
  catalog.add(
      fmt::format("aten::{}(Tensor self) -> Tensor", name),
      [](const Tensor& x) { return special_function(x, function, order); }, in_place);
}

Tensor mvlgamma(const Tensor& x, int64_t rank) {
  if (rank < 1) fail<ValueError>("p is {}, but must be at least 1.", rank);
  const Tensor shifted = unsqueeze(to(x, DType::Float64), -1) - (arange(rank, DType::Float64) / 2);
  const auto p = static_cast<double>(rank);
  const double constant = p * (p - 1) / 4 * std::log(std::numbers::pi);
  return to(sum(special_function(shifted, Special::LogGamma), -1) + constant, floating_dtype(x));
}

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

Tensor sinc(const Tensor& x) {
  const Tensor angle = widen_to(x, floating_dtype(x)) * std::numbers::pi;
  const Tensor is_zero = angle == 0;
  const Tensor safe = where(is_zero, 1, angle);
  // The start of the series gives the derivatives at zero.
  return to(where(is_zero, 1 - (square(angle) / 6), sin(safe) / safe), floating_dtype(x));
}

}  // namespace

Tensor detail::xlogy(const Operand& x, const Operand& y) { return call<XLogY>(x, y); }

void detail::register_special(Registry& registry) {
  registry.add<SpecialFunction>();
  registry.add<Entropy, XLog1pY>();
  registry.add_with_in_place<Logit, XLogY>();

  Catalog catalog(registry);
  constexpr InPlace too = InPlace::Too;
  add_special<Special::LogGamma>(catalog, "lgamma", InPlace::Too);
  add_special<Special::Polygamma>(catalog, "digamma", InPlace::Too);
  add_special<Special::InverseErf>(catalog, "erfinv", InPlace::Too);
  add_special<Special::ScaledErfc>(catalog, "special_erfcx");
  add_special<Special::LogNormalCdf>(catalog, "special_log_ndtr");
  add_special<Special::NormalQuantile>(catalog, "special_ndtri");
  add_special<Special::BesselI>(catalog, "i0", InPlace::Too);
  add_special<Special::BesselI, 1>(catalog, "special_i1");
  add_special<Special::ScaledBesselI>(catalog, "special_i0e");
  add_special<Special::ScaledBesselI, 1>(catalog, "special_i1e");
  // Under these names PyTorch gives them no gradient.
  catalog.add("aten::special_modified_bessel_i0(Tensor self) -> Tensor",
              [](const Tensor& x) { return special_function(detach(x), Special::BesselI, 0); });
  catalog.add("aten::special_modified_bessel_i1(Tensor self) -> Tensor",
              [](const Tensor& x) { return special_function(detach(x), Special::BesselI, 1); });
  catalog.add("aten::polygamma(int n, Tensor self) -> Tensor", [](int64_t order, const Tensor& x) {
    return special_function(x, Special::Polygamma, order);
  });
  catalog.add("aten::polygamma_(Tensor(a!) self, int n) -> Tensor(a!)",
              [](const Tensor& x, int64_t order) {
                check_floating(x);
                return copy_(x, special_function(clone(x), Special::Polygamma, order));
              });
  catalog.add("aten::mvlgamma(Tensor self, int p) -> Tensor", mvlgamma, InPlace::Too);
  catalog.add("aten::special_ndtr(Tensor self) -> Tensor", [](const Tensor& x) {
    return to(erfc(widen_to(x, floating_dtype(x)) / -std::numbers::sqrt2) / 2, floating_dtype(x));
  });
  catalog.add("aten::sinc(Tensor self) -> Tensor", sinc, too);
}

}  // namespace taper
