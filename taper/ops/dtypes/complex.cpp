#include "taper/ops/dtypes/complex.h"

#include <numbers>

#include "taper/ops/catalog.h"
#include "taper/ops/dtypes/complex_arithmetic.h"

namespace taper {
using namespace detail;
namespace {

void check_parts(const Tensor& a, const Tensor& b) {
  check_same_dtype(a, "the first tensor", b, "the second");
  if (a.dtype() == DType::Float32 || a.dtype() == DType::Float64) return;
  fail<DTypeError>("takes float32 or float64 tensors, not {}. Convert them with to().", a.dtype());
}

struct ComplexFromParts {
  static constexpr std::string_view schema = "aten::complex(Tensor real, Tensor imag) -> Tensor";
  static Tensor body(const Tensor& real, const Tensor& imag) {
    check_parts(real, imag);
    return from_parts({real, imag});
  }
};

struct Polar {
  static constexpr std::string_view schema = "aten::polar(Tensor abs, Tensor angle) -> Tensor";
  static constexpr OperatorTraits traits = {.autocast = CastPolicy::Widen};
  static Tensor body(const Tensor& length, const Tensor& angle) {
    check_parts(length, angle);
    return from_parts({length * cos(angle), length * sin(angle)});
  }
};

Tensor stored_part(const Tensor& z, Part part) {
  return part_of(view_as_real(is_conj(z) ? toggle_conjugate(z) : z), part);
}

struct RealPart {
  static constexpr std::string_view schema = "aten::real(Tensor(a) self) -> Tensor(a)";
  static Tensor body(const Tensor& z) {
    return is_complex(z.dtype()) ? stored_part(z, Part::Real) : z;
  }
};

struct ImaginaryPart {
  static constexpr std::string_view schema = "aten::imag(Tensor(a) self) -> Tensor(a)";
  static Tensor body(const Tensor& z) {
    const Tensor stored = stored_part(z, Part::Imaginary);
    return is_conj(z) ? toggle_conjugate(stored) : stored;
  }
};

struct Angle {
  static constexpr std::string_view schema = "aten::angle(Tensor self) -> Tensor";
  static Tensor body(const Tensor& z) {
    if (!is_complex(z.dtype()))
      return where(isnan(z), z, to(z < 0, floating_dtype(z)) * std::numbers::pi);
    const auto [x, y] = parts_of(z);
    return atan2(y, x);
  }
};

struct IsReal {
  static constexpr std::string_view schema = "aten::isreal(Tensor self) -> Tensor";
  static Tensor body(const Tensor& z) {
    return is_complex(z.dtype()) ? imag(z) == 0 : ones_like(z, DType::Bool);
  }
};

struct Conj {
  static constexpr std::string_view schema = "aten::conj(Tensor(a) self) -> Tensor(a)";
  static Tensor body(const Tensor& z) { return is_complex(z.dtype()) ? toggle_conjugate(z) : z; }
};

struct ConjPhysical {
  static constexpr std::string_view schema = "aten::conj_physical(Tensor(a) self) -> Tensor(a)";
  static Tensor body(const Tensor& z) { return is_complex(z.dtype()) ? negate_imaginary(z) : z; }
};

struct ResolveConj {
  static constexpr std::string_view schema = "aten::resolve_conj(Tensor(a) self) -> Tensor(a)";
  static Tensor body(const Tensor& z) {
    return is_conj(z) ? negate_imaginary(toggle_conjugate(z)) : z;
  }
};

struct ResolveNeg {
  static constexpr std::string_view schema = "aten::resolve_neg(Tensor(a) self) -> Tensor(a)";
  static Tensor body(const Tensor& x) { return is_neg(x) ? -toggle_conjugate(x) : x; }
};

Tensor negated_view(const Tensor& x) {
  if (is_complex(x.dtype())) refuse_dtype(x.dtype());
  return toggle_conjugate(x);
}

Tensor direction_of(const Tensor& z) {
  if (!is_complex(z.dtype())) return sign(z);
  const auto [x, y] = parts_of(z);
  const Tensor is_zero = (x == 0) & (y == 0);
  const Tensor length = length_of({where(is_zero, 1, x), y});
  return from_parts({where(is_zero, 0, x / length), where(is_zero, 0, y / length)});
}

}  // namespace

Tensor complex(const Tensor& real, const Tensor& imag) {
  return call<ComplexFromParts>(real, imag);
}
Tensor polar(const Tensor& abs, const Tensor& angle) { return call<Polar>(abs, angle); }
Tensor real(const Tensor& z) { return call<RealPart>(z); }
Tensor imag(const Tensor& z) { return call<ImaginaryPart>(z); }
Tensor angle(const Tensor& z) { return call<Angle>(z); }
Tensor isreal(const Tensor& z) { return call<IsReal>(z); }
Tensor conj(const Tensor& z) { return call<Conj>(z); }
Tensor conj_physical(const Tensor& z) { return call<ConjPhysical>(z); }
Tensor resolve_conj(const Tensor& z) { return call<ResolveConj>(z); }
Tensor resolve_neg(const Tensor& x) { return call<ResolveNeg>(x); }

bool is_conj(const Tensor& z) { return type_of(z).is_conjugate && is_complex(z.dtype()); }
bool is_neg(const Tensor& x) { return type_of(x).is_conjugate && !is_complex(x.dtype()); }

void detail::register_complex(Registry& registry) {
  registry.add<ComplexFromParts, Polar, RealPart, ImaginaryPart, Angle, IsReal, Conj, ResolveConj,
               ResolveNeg>();
  registry.add_with_in_place<ConjPhysical>();
  registry.add_synonym("aten::_conj", "aten::conj");

  Catalog catalog(registry);
  catalog.add("aten::_conj_copy(Tensor self) -> Tensor",
              [](const Tensor& z) { return fresh(conj(z)); });
  catalog.add("aten::_conj_physical(Tensor self) -> Tensor",
              [](const Tensor& z) { return clone(conj(z)); });
  catalog.add("aten::_neg_view(Tensor(a) self) -> Tensor(a)", negated_view);
  catalog.add("aten::sgn(Tensor self) -> Tensor", direction_of, InPlace::Too);
}

}  // namespace taper
