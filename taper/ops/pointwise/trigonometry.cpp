// The circular and hyperbolic functions of unary.h.

#include <numbers>
#include "taper/ops/catalog.h"
#include "taper/ops/pointwise/pointwise.h"

namespace taper {
using namespace detail;
namespace {

struct Sin : Smooth<Sin, Saves::Input>, Applies<Op::Sin> {
  static constexpr std::string_view schema = "aten::sin(Tensor self) -> Tensor";
  static Tensor backward(const Tensor& grad, const Tensor& x) { return grad * cos(x); }
};

struct Cos : Smooth<Cos, Saves::Input>, Applies<Op::Cos> {
  static constexpr std::string_view schema = "aten::cos(Tensor self) -> Tensor";
  static Tensor backward(const Tensor& grad, const Tensor& x) { return grad * -sin(x); }
};

struct Tan : Smooth<Tan, Saves::Result>, Applies<Op::Tan> {
  static constexpr std::string_view schema = "aten::tan(Tensor self) -> Tensor";
  static Tensor backward(const Tensor& grad, const Tensor& y) { return grad * (1 + y * y); }
};

struct Asin : Smooth<Asin, Saves::Input>, Applies<Op::Asin> {
  static constexpr std::string_view schema = "aten::asin(Tensor self) -> Tensor";
  static Tensor backward(const Tensor& grad, const Tensor& x) { return grad * rsqrt(1 - x * x); }
};

struct Acos : Smooth<Acos, Saves::Input>, Applies<Op::Acos> {
  static constexpr std::string_view schema = "aten::acos(Tensor self) -> Tensor";
  static Tensor backward(const Tensor& grad, const Tensor& x) { return grad * -rsqrt(1 - x * x); }
};

struct Atan : Smooth<Atan, Saves::Input>, Applies<Op::Atan> {
  static constexpr std::string_view schema = "aten::atan(Tensor self) -> Tensor";
  static Tensor backward(const Tensor& grad, const Tensor& x) { return grad / (x * x + 1); }
};

struct Sinh : Smooth<Sinh, Saves::Input>, Applies<Op::Sinh> {
  static constexpr std::string_view schema = "aten::sinh(Tensor self) -> Tensor";
  static Tensor backward(const Tensor& grad, const Tensor& x) { return grad * cosh(x); }
};

struct Cosh : Smooth<Cosh, Saves::Input>, Applies<Op::Cosh> {
  static constexpr std::string_view schema = "aten::cosh(Tensor self) -> Tensor";
  static Tensor backward(const Tensor& grad, const Tensor& x) { return grad * sinh(x); }
};

struct Tanh : Smooth<Tanh, Saves::Result>, Applies<Op::Tanh> {
  static constexpr std::string_view schema = "aten::tanh(Tensor self) -> Tensor";
  static Tensor backward(const Tensor& grad, const Tensor& y) {
    return grad * (1 - square(widen(y)));
  }
};

struct Asinh : Smooth<Asinh, Saves::Input>, Applies<Op::Asinh> {
  static constexpr std::string_view schema = "aten::asinh(Tensor self) -> Tensor";
  static Tensor backward(const Tensor& grad, const Tensor& x) { return grad * rsqrt(x * x + 1); }
};

struct Acosh : Smooth<Acosh, Saves::Input>, Applies<Op::Acosh> {
  static constexpr std::string_view schema = "aten::acosh(Tensor self) -> Tensor";
  static Tensor backward(const Tensor& grad, const Tensor& x) { return grad * rsqrt(x * x - 1); }
};

struct Atanh : Smooth<Atanh, Saves::Input>, Applies<Op::Atanh> {
  static constexpr std::string_view schema = "aten::atanh(Tensor self) -> Tensor";
  static Tensor backward(const Tensor& grad, const Tensor& x) { return grad / (1 - x * x); }
};

}  // namespace

Tensor sin(const Tensor& x) { return call<Sin>(x); }
Tensor cos(const Tensor& x) { return call<Cos>(x); }
Tensor tan(const Tensor& x) { return call<Tan>(x); }
Tensor asin(const Tensor& x) { return call<Asin>(x); }
Tensor acos(const Tensor& x) { return call<Acos>(x); }
Tensor atan(const Tensor& x) { return call<Atan>(x); }
Tensor sinh(const Tensor& x) { return call<Sinh>(x); }
Tensor cosh(const Tensor& x) { return call<Cosh>(x); }
Tensor tanh(const Tensor& x) { return call<Tanh>(x); }
Tensor asinh(const Tensor& x) { return call<Asinh>(x); }
Tensor acosh(const Tensor& x) { return call<Acosh>(x); }
Tensor atanh(const Tensor& x) { return call<Atanh>(x); }

const Tensor& sin_(const Tensor& x) { return call_in_place<Sin>(x); }
const Tensor& cos_(const Tensor& x) { return call_in_place<Cos>(x); }
const Tensor& tan_(const Tensor& x) { return call_in_place<Tan>(x); }
const Tensor& asin_(const Tensor& x) { return call_in_place<Asin>(x); }
const Tensor& acos_(const Tensor& x) { return call_in_place<Acos>(x); }
const Tensor& atan_(const Tensor& x) { return call_in_place<Atan>(x); }
const Tensor& sinh_(const Tensor& x) { return call_in_place<Sinh>(x); }
const Tensor& cosh_(const Tensor& x) { return call_in_place<Cosh>(x); }
const Tensor& tanh_(const Tensor& x) { return call_in_place<Tanh>(x); }
const Tensor& asinh_(const Tensor& x) { return call_in_place<Asinh>(x); }
const Tensor& acosh_(const Tensor& x) { return call_in_place<Acosh>(x); }
const Tensor& atanh_(const Tensor& x) { return call_in_place<Atanh>(x); }

void detail::register_trigonometry(Registry& registry) {
  registry
      .add_with_in_place<Sin, Cos, Tan, Asin, Acos, Atan, Sinh, Cosh, Tanh, Asinh, Acosh, Atanh>();

  Catalog catalog(registry);
  constexpr InPlace too = InPlace::Too;
  catalog.add(
      "aten::deg2rad(Tensor self) -> Tensor",
      [](const Tensor& x) { return x * (std::numbers::pi / 180); }, too);
  catalog.add(
      "aten::rad2deg(Tensor self) -> Tensor",
      [](const Tensor& x) { return x * (180 / std::numbers::pi); }, too);
}

}  // namespace taper
