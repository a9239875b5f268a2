// The elementary functions of complex numbers. The inverse ones follow Kahan's "Branch cuts for
// complex elementary functions", so the sign of a zero chooses the side of a cut.

#include <array>

#include "taper/ops/composite.h"
#include "taper/ops/dtypes/complex.h"
#include "taper/ops/dtypes/complex_arithmetic.h"
#include "taper/ops/handles.h"
#include "taper/ops/preconditions.h"

namespace taper::detail {
namespace {

Tensor with_sign_of(const Tensor& size, const Tensor& model) {
  return dispatch(copysign_operator(), ArgumentList{size, model}).front();
}

/// `a * b`, but a zero in `b` stays one beside an infinity.
Tensor keeping_zeros(const Tensor& a, const Tensor& b) {
  return where((b == 0) & isinf(a), b, a * b);
}

Parts exp_of(const Parts& z) {
  const Tensor length = exp(z.real);
  return {length * cos(z.imag), keeping_zeros(length, sin(z.imag))};
}

Parts expm1_of(const Parts& z) {
  return {(expm1(z.real) * cos(z.imag)) - (2 * square(sin(z.imag / 2))), exp_of(z).imag};
}

Parts log_of(const Parts& z) { return {log(length_of(z)), atan2(z.imag, z.real)}; }

Parts log1p_of(const Parts& z) {
  const auto& [x, y] = z;
  const Parts plain = log_of({x + 1, y});
  const Tensor near_zero = log1p((x * (x + 2)) + square(y)) / 2;
  return {where(abs(x) + abs(y) < 0.5, near_zero, plain.real), plain.imag};
}

Parts sqrt_of(const Parts& z) {
  const auto& [x, y] = z;
  const Tensor larger = sqrt((abs(x) / 2) + length_of({x / 2, y / 2}));
  const Tensor smaller = where((larger == 0) | isinf(y), larger, abs(y) / (2 * larger));
  return {where(x >= 0, larger, smaller), with_sign_of(where(x >= 0, smaller, larger), y)};
}

Parts sinh_of(const Parts& z) {
  return {sinh(z.real) * cos(z.imag), keeping_zeros(cosh(z.real), sin(z.imag))};
}

Parts cosh_of(const Parts& z) {
  return {cosh(z.real) * cos(z.imag), keeping_zeros(sinh(z.real), sin(z.imag))};
}

Parts cos_of(const Parts& z) { return cosh_of({-z.imag, z.real}); }

Parts tanh_of(const Parts& z) {
  const auto& [x, y] = z;
  // Past this the real part rounds to one in float64, and the squares do not yet overflow float32.
  constexpr double far = 20;
  const Tensor near = clamp(x, -far, far);
  const Tensor scale = square(sinh(near)) + square(cos(y));
  return {where(abs(x) >= far, sign(x), sinh(near) * cosh(near) / scale),
          sin(y) * cos(y) / scale * exp(-2 * abs(x - near))};
}

/// The imaginary part of `conj(a) * b`.
Tensor cross_of(const Parts& a, const Parts& b) { return (a.real * b.imag) - (a.imag * b.real); }

Parts asin_of(const Parts& z) {
  const Parts below = sqrt_of({1 - z.real, -z.imag});
  const Parts above = sqrt_of({1 + z.real, z.imag});
  return {atan2(z.real, product_of_parts(below, above).real), asinh(cross_of(below, above))};
}

Parts acos_of(const Parts& z) {
  const Parts below = sqrt_of({1 - z.real, -z.imag});
  const Parts above = sqrt_of({1 + z.real, z.imag});
  return {2 * atan2(below.real, above.real), asinh(cross_of(above, below))};
}

Parts acosh_of(const Parts& z) {
  const auto [real, imag] = acos_of(z);
  return {abs(imag), with_sign_of(real, z.imag)};
}

Parts atanh_of(const Parts& z) {
  const Tensor x = abs(z.real);
  const Tensor& y = z.imag;
  const Tensor to_pole = length_of({1 - x, y});
  return {with_sign_of(log1p(4 * (x / to_pole) / to_pole) / 4, z.real),
          atan2(2 * y, ((1 - x) * (1 + x)) - square(y)) / 2};
}

Parts sigmoid_of(const Parts& z) {
  const auto [real, imag] = exp_of({-z.real, -z.imag});
  const Parts y = quotient_of_parts({scalar_tensor(1, real.dtype()), {}}, {real + 1, imag});
  return {where(isinf(real), 0, y.real), where(isinf(real), 0, y.imag)};
}

/// Mirrors a function in the diagonal, which turns `sinh` into `sin`, and `asin` into `asinh`.
template <Parts (*function)(const Parts&)>
Parts mirrored(const Parts& z) {
  const auto [real, imag] = function({z.imag, z.real});
  return {imag, real};
}

enum class SlopeFrom : bool { Input, Result };

struct HolomorphicFormula {
  Parts (*value)(const Parts&);
  SlopeFrom source;
  Tensor (*slope)(const Tensor&);
};

constexpr auto holomorphic_formulas = [] {
  using enum SlopeFrom;
  using Z = const Tensor&;
  return std::to_array<HolomorphicFormula>({
      {exp_of, Result, [](Z y) { return y; }},
      {expm1_of, Result, [](Z y) { return y + 1; }},
      {log_of, Input, [](Z z) { return reciprocal(z); }},
      {log1p_of, Input, [](Z z) { return reciprocal(z + 1); }},
      {sqrt_of, Result, [](Z y) { return reciprocal(2 * y); }},
      {mirrored<sinh_of>, Input, [](Z z) { return cos(z); }},
      {cos_of, Input, [](Z z) { return -sin(z); }},
      {mirrored<tanh_of>, Result, [](Z y) { return 1 + (y * y); }},
      {sinh_of, Input, [](Z z) { return cosh(z); }},
      {cosh_of, Input, [](Z z) { return sinh(z); }},
      {tanh_of, Result, [](Z y) { return 1 - (y * y); }},
      {asin_of, Input, [](Z z) { return rsqrt(1 - (z * z)); }},
      {acos_of, Input, [](Z z) { return -rsqrt(1 - (z * z)); }},
      {mirrored<atanh_of>, Input, [](Z z) { return reciprocal(1 + (z * z)); }},
      {mirrored<asin_of>, Input, [](Z z) { return rsqrt(1 + (z * z)); }},
      {acosh_of, Input, [](Z z) { return rsqrt(z + 1) * rsqrt(z - 1); }},
      {atanh_of, Input, [](Z z) { return reciprocal(1 - (z * z)); }},
      {sigmoid_of, Result, [](Z y) { return y * (1 - y); }},
  });
}();

static_assert(holomorphic_formulas.size() == static_cast<size_t>(Holomorphic::Sigmoid) + 1);

/// The formulas choose between cases, which would put NaN into a gradient through them.
struct ApplyHolomorphic {
  static constexpr std::string_view schema =
      "prims::holomorphic(Tensor self, int function) -> Tensor";

  static Tensor body(const Tensor& z, Holomorphic function) {
    need(is_complex(z.dtype()), "complex numbers");
    need_choice(function, Holomorphic::Sigmoid);
    return from_parts(holomorphic_formulas[static_cast<size_t>(function)].value(parts_of(z)));
  }

  static void vjp(Tape& tape, const Tensor& z, Holomorphic function) {
    const HolomorphicFormula& formula = holomorphic_formulas[static_cast<size_t>(function)];
    const auto backward = [slope = formula.slope](const Tensor& grad, const Tensor& saved) {
      return grad * conj(slope(saved));
    };
    tape.gradient(z, backward, formula.source == SlopeFrom::Input ? z : tape.result());
  }
};

}  // namespace

Tensor holomorphic(const Tensor& z, Holomorphic function) {
  return call<ApplyHolomorphic>(z, function);
}

void register_holomorphic(Registry& registry) { registry.add<ApplyHolomorphic>(); }

}  // namespace taper::detail
