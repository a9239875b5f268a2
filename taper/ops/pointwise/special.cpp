// Special functions. They run as library calls in float64, and so do not fuse.

#include <algorithm>
#include <cmath>
#include <numbers>

#include "taper/ops/catalog.h"
#include "taper/ops/pointwise/special_math.h"
#include "taper/ops/preconditions.h"

namespace taper::detail::by_name {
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

}  // namespace

void add_special_functions(Catalog& catalog) {
  catalog.registry().add<SpecialFunction>();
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
}

}  // namespace taper::detail::by_name
