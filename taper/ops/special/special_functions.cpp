#include "taper/ops/special/special_functions.h"

#include <algorithm>
#include <cmath>

#include "taper/ops/catalog.h"
#include "taper/ops/named_call.h"
#include "taper/ops/pointwise/pointwise.h"
#include "taper/ops/preconditions.h"
#include "taper/ops/special/special_values.h"

namespace taper::detail {
namespace {

using special::Polynomials;
using special::Tail;

struct TabledFunction {
  std::string_view name;
  /// The names of its one or two tensors.
  std::string_view first;
  std::string_view second;
  double (*value)(double first, double second) = nullptr;
  /// The derivative in the second tensor. Without one, the result has no history.
  Tensor (*slope)(const Tensor& first, const Tensor& second) = nullptr;
};

template <double (*function)(double)>
double of_first(double x, double /*unused*/) {
  return function(x);
}

template <int order, bool is_scaled>
double bessel_k_value(double x, double /*unused*/) {
  return special::scaled_bessel_k(order, x) * (is_scaled ? 1 : std::exp(-x));
}

double sine_ratio(double x) {
  if (std::isinf(x)) return 0;
  return x == 0 ? 1 : std::sin(x) / x;
}

template <Polynomials family, bool is_shifted = false>
double polynomial_value(double x, double degree) {
  return special::polynomial(family, is_shifted ? (2 * x) - 1 : x, degree);
}

template <Tail tail>
double gamma_tail(double a, double x) {
  return special::incomplete_gamma(tail, a, x);
}

template <Tail tail>
Tensor gamma_tail_slope(const Tensor& a, const Tensor& x) {
  const Tensor density = exp(xlogy(a - 1, x) - x - call_aten("lgamma", {a})[0]);
  return tail == Tail::Lower ? density : -density;
}

Tensor zeta_slope(const Tensor& s, const Tensor& q) { return -s * taper::special::zeta(s + 1, q); }

using enum Polynomials;

// Graphs hold the positions in this table.
constexpr auto tabled_functions = std::to_array<TabledFunction>({
    {"igamma", "self", "other", gamma_tail<Tail::Lower>, gamma_tail_slope<Tail::Lower>},
    {"igammac", "self", "other", gamma_tail<Tail::Upper>, gamma_tail_slope<Tail::Upper>},
    {"special_zeta", "self", "other", special::zeta, zeta_slope},
    {"special_airy_ai", "x", "", of_first<special::airy_ai>},
    {"special_bessel_j0", "self", "", of_first<j0>},
    {"special_bessel_j1", "self", "", of_first<j1>},
    {"special_bessel_y0", "self", "", of_first<y0>},
    {"special_bessel_y1", "self", "", of_first<y1>},
    {"special_modified_bessel_k0", "self", "", bessel_k_value<0, false>},
    {"special_modified_bessel_k1", "self", "", bessel_k_value<1, false>},
    {"special_scaled_modified_bessel_k0", "x", "", bessel_k_value<0, true>},
    {"special_scaled_modified_bessel_k1", "x", "", bessel_k_value<1, true>},
    {"special_spherical_bessel_j0", "x", "", of_first<sine_ratio>},
    {"special_chebyshev_polynomial_t", "x", "n", polynomial_value<ChebyshevT>},
    {"special_chebyshev_polynomial_u", "x", "n", polynomial_value<ChebyshevU>},
    {"special_chebyshev_polynomial_v", "x", "n", polynomial_value<ChebyshevV>},
    {"special_chebyshev_polynomial_w", "x", "n", polynomial_value<ChebyshevW>},
    {"special_shifted_chebyshev_polynomial_t", "x", "n", polynomial_value<ChebyshevT, true>},
    {"special_shifted_chebyshev_polynomial_u", "x", "n", polynomial_value<ChebyshevU, true>},
    {"special_shifted_chebyshev_polynomial_v", "x", "n", polynomial_value<ChebyshevV, true>},
    {"special_shifted_chebyshev_polynomial_w", "x", "n", polynomial_value<ChebyshevW, true>},
    {"special_hermite_polynomial_h", "x", "n", polynomial_value<HermiteH>},
    {"special_hermite_polynomial_he", "x", "n", polynomial_value<HermiteHe>},
    {"special_laguerre_polynomial_l", "x", "n", polynomial_value<Laguerre>},
    {"special_legendre_polynomial_p", "x", "n", polynomial_value<Legendre>},
});

/// A library call in float64. A function of one tensor ignores the other.
struct SpecialValues {
  static constexpr std::string_view schema =
      "prims::special_values(Tensor self, Tensor other, int function) -> Tensor";
  static constexpr Form form = Form::Host;

  static TensorTypes infer(const Tensor& a, const Tensor& b, int64_t function) {
    need(function >= 0 && function < std::ssize(tabled_functions), "a known function");
    need(a.dtype() == DType::Float64 && b.dtype() == DType::Float64, "float64");
    need_sizes(b, a.sizes());
    return {contiguous_type(DType::Float64, a.sizes())};
  }

  static void run(const Results& results, const Tensor& a, const Tensor& b, int64_t function) {
    std::ranges::transform(a.to_vector<double>(), b.to_vector<double>(),
                           results.front().data_ptr<double>(), tabled_functions[function].value);
  }

  static void vjp(Tape& tape, const Tensor& a, const Tensor& b, int64_t function) {
    const TabledFunction& entry = tabled_functions[function];
    const auto refuse = [&entry](const Tensor& /*grad*/) -> Tensor {
      fail<AutogradError>("{} has no gradient in its first argument. Detach it.", entry.name);
    };
    const auto backward = [&entry](const Tensor& grad, const Tensor& first, const Tensor& second) {
      return entry.slope != nullptr ? grad * entry.slope(first, second) : Tensor();
    };
    tape.gradient(a, refuse);
    tape.gradient(b, backward, a, b);
  }
};

Tensor tabled_values(int64_t function, const Operand& a, const Operand& b) {
  const DType dtype = Operands(a, b).common_dtype(Domain::ToFloats);
  Tensors both = broadcast_tensors({widen_to(a, DType::Float64), widen_to(b, DType::Float64)});
  if (tabled_functions[function].slope == nullptr) both = {detach(both[0]), detach(both[1])};
  return to(call<SpecialValues>(both[0], both[1], function).front(), dtype);
}

}  // namespace

void register_special_functions(Registry& registry) {
  registry.add<SpecialValues>();
  for (int64_t i = 0; i < std::ssize(tabled_functions); ++i) {
    const auto& [name, first, second, value, slope] = tabled_functions[i];
    const std::string qualified = fmt::format("aten::{}", name);
    Operator& op =
        new_operator(Schema::parse(fmt::format("{}(Tensor {}{}{}) -> Tensor", qualified, first,
                                               second.empty() ? "" : ", Tensor ", second)));
    op.body = [i](Arguments arguments) -> Results {
      return {
          tabled_values(i, unbox<Operand>(arguments.front()), unbox<Operand>(arguments.back()))};
    };
    registry.insert(op);
    if (!name.starts_with("special_")) {
      registry.insert(make_in_place_form(op));
    } else if (!second.empty()) {
      for (const std::string_view parameter : {first, second})
        registry.add_synonym(fmt::format("{}.{}_scalar", qualified, parameter), qualified);
    }
  }
  registry.add_synonym("aten::special_gammainc", "aten::igamma");
  registry.add_synonym("aten::special_gammaincc", "aten::igammac");
}

}  // namespace taper::detail

namespace taper {

using detail::call_aten;

Tensor igamma(const Tensor& a, const Tensor& x) { return call_aten("igamma", {a, x})[0]; }
Tensor igammac(const Tensor& a, const Tensor& x) { return call_aten("igammac", {a, x})[0]; }

Tensor special::gammainc(const Tensor& a, const Tensor& x) { return igamma(a, x); }
Tensor special::gammaincc(const Tensor& a, const Tensor& x) { return igammac(a, x); }
Tensor special::zeta(const Operand& s, const Operand& q) {
  return call_aten("special_zeta", {s, q})[0];
}

Tensor special::airy_ai(const Tensor& x) { return call_aten("special_airy_ai", {x})[0]; }
Tensor special::bessel_j0(const Tensor& x) { return call_aten("special_bessel_j0", {x})[0]; }
Tensor special::bessel_j1(const Tensor& x) { return call_aten("special_bessel_j1", {x})[0]; }
Tensor special::bessel_y0(const Tensor& x) { return call_aten("special_bessel_y0", {x})[0]; }
Tensor special::bessel_y1(const Tensor& x) { return call_aten("special_bessel_y1", {x})[0]; }
Tensor special::modified_bessel_k0(const Tensor& x) {
  return call_aten("special_modified_bessel_k0", {x})[0];
}
Tensor special::modified_bessel_k1(const Tensor& x) {
  return call_aten("special_modified_bessel_k1", {x})[0];
}
Tensor special::scaled_modified_bessel_k0(const Tensor& x) {
  return call_aten("special_scaled_modified_bessel_k0", {x})[0];
}
Tensor special::scaled_modified_bessel_k1(const Tensor& x) {
  return call_aten("special_scaled_modified_bessel_k1", {x})[0];
}
Tensor special::spherical_bessel_j0(const Tensor& x) {
  return call_aten("special_spherical_bessel_j0", {x})[0];
}

Tensor special::chebyshev_polynomial_t(const Operand& x, const Operand& n) {
  return call_aten("special_chebyshev_polynomial_t", {x, n})[0];
}
Tensor special::chebyshev_polynomial_u(const Operand& x, const Operand& n) {
  return call_aten("special_chebyshev_polynomial_u", {x, n})[0];
}
Tensor special::chebyshev_polynomial_v(const Operand& x, const Operand& n) {
  return call_aten("special_chebyshev_polynomial_v", {x, n})[0];
}
Tensor special::chebyshev_polynomial_w(const Operand& x, const Operand& n) {
  return call_aten("special_chebyshev_polynomial_w", {x, n})[0];
}
Tensor special::shifted_chebyshev_polynomial_t(const Operand& x, const Operand& n) {
  return call_aten("special_shifted_chebyshev_polynomial_t", {x, n})[0];
}
Tensor special::shifted_chebyshev_polynomial_u(const Operand& x, const Operand& n) {
  return call_aten("special_shifted_chebyshev_polynomial_u", {x, n})[0];
}
Tensor special::shifted_chebyshev_polynomial_v(const Operand& x, const Operand& n) {
  return call_aten("special_shifted_chebyshev_polynomial_v", {x, n})[0];
}
Tensor special::shifted_chebyshev_polynomial_w(const Operand& x, const Operand& n) {
  return call_aten("special_shifted_chebyshev_polynomial_w", {x, n})[0];
}
Tensor special::hermite_polynomial_h(const Operand& x, const Operand& n) {
  return call_aten("special_hermite_polynomial_h", {x, n})[0];
}
Tensor special::hermite_polynomial_he(const Operand& x, const Operand& n) {
  return call_aten("special_hermite_polynomial_he", {x, n})[0];
}
Tensor special::laguerre_polynomial_l(const Operand& x, const Operand& n) {
  return call_aten("special_laguerre_polynomial_l", {x, n})[0];
}
Tensor special::legendre_polynomial_p(const Operand& x, const Operand& n) {
  return call_aten("special_legendre_polynomial_p", {x, n})[0];
}

}  // namespace taper
