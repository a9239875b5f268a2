#include "taper/ops/pointwise/activation.h"

#include <numbers>

#include "taper/ops/catalog.h"
#include "taper/ops/pointwise/pointwise.h"

namespace taper {
using namespace detail;
namespace {

struct Relu : Unary<Relu, Domain::Numbers, Saves::Result> {
  static constexpr std::string_view schema = "aten::relu(Tensor self) -> Tensor";
  static Expr element(const Expr& x) { return apply(Op::Max, x, like(x, 0)); }
  static Tensor backward(const Tensor& grad, const Tensor& y) { return where(y <= 0, 0, grad); }
};

struct LeakyRelu : Pointwise<LeakyRelu, Domain::Floats, Tensor, Scalar> {
  static constexpr std::string_view schema =
      "aten::leaky_relu(Tensor self, Scalar negative_slope=0.01) -> Tensor";

  static Expr element(const Expr& x, const Expr& slope) {
    return select(x > like(x, 0), x, x * slope);
  }

  static Tensor backward(const Tensor& grad, const Tensor& x, const Scalar& slope) {
    return where(x > 0, grad, grad * slope);
  }

  static void vjp(Tape& tape, const Tensor& x, const Scalar& slope) {
    tape.gradient(x, backward, x, slope);
  }
};

struct Sigmoid : Smooth<Sigmoid, Saves::Result> {
  static constexpr std::string_view schema = "aten::sigmoid(Tensor self) -> Tensor";
  static Expr element(const Expr& x) { return like(x, 1) / (like(x, 1) + apply(Op::Exp, -x)); }
  static Tensor backward(const Tensor& grad, const Tensor& y) { return grad * (1 - widen(y)) * y; }
};

struct Silu : Unary<Silu, Domain::Floats, Saves::Input> {
  static constexpr std::string_view schema = "aten::silu(Tensor self) -> Tensor";
  static Expr element(const Expr& x) { return x / (like(x, 1) + apply(Op::Exp, -x)); }
  static Tensor backward(const Tensor& grad, const Tensor& x) {
    const Tensor gate = sigmoid(widen(x));
    return grad * gate * (1 + x * (1 - gate));
  }
};

struct Softplus : Pointwise<Softplus, Domain::Floats, Tensor, Scalar, Scalar> {
  static constexpr std::string_view schema =
      "aten::softplus(Tensor self, Scalar beta=1, Scalar threshold=20) -> Tensor";

  static Expr element(const Expr& x, const Expr& beta, const Expr& threshold) {
    return select(x * beta > threshold, x, apply(Op::Log1p, apply(Op::Exp, x * beta)) / beta);
  }

  static Tensor backward(const Tensor& grad, const Tensor& x, const Scalar& beta,
                         const Scalar& threshold) {
    const Tensor scaled = widen(x) * beta;
    return where(scaled > threshold, grad, grad * sigmoid(scaled));
  }

  static void vjp(Tape& tape, const Tensor& x, const Scalar& beta, const Scalar& threshold) {
    tape.gradient(x, backward, x, beta, threshold);
  }
};

// GELU is x * gate(x). The gate is the normal distribution function, or its approximation
// (1 + tanh(u)) / 2 with u = linear_factor * x + cubic_factor * x^3.

constexpr double peak_density = std::numbers::inv_sqrtpi / std::numbers::sqrt2;
constexpr double linear_factor = 2 * peak_density;
constexpr double cubic_factor = 0.044715 * linear_factor;

bool uses_tanh(std::string_view approximate) {
  if (approximate == "none" || approximate == "tanh") return approximate == "tanh";
  fail<ValueError>(R"(the approximation is "{}", but must be "none" or "tanh".)", approximate);
}

Expr gelu_gate(const Expr& x, std::string_view approximate) {
  if (!uses_tanh(approximate)) {
    return like(x, 0.5) * (like(x, 1) + apply(Op::Erf, x * like(x, std::numbers::sqrt2 / 2)));
  }
  // (1 + tanh(u)) / 2 is sigmoid(2u), which costs less and does not cancel for negative u.
  return Sigmoid::element(x * (like(x, 2 * linear_factor) + like(x, 2 * cubic_factor) * (x * x)));
}

/// One kernel, since the terms would be a dozen passes over a model's widest activations.
struct GeluBackward : Pointwise<GeluBackward, Domain::Floats, Tensor, Tensor, std::string_view> {
  static constexpr std::string_view schema =
      "aten::gelu_backward(Tensor grad_output, Tensor self, *, str approximate=\"none\") -> Tensor";

  static Expr element(const Expr& grad, const Expr& x, std::string_view approximate) {
    const Expr gate = gelu_gate(x, approximate);
    if (!uses_tanh(approximate)) {
      const Expr density = like(x, peak_density) * apply(Op::Exp, like(x, -0.5) * (x * x));
      return grad * (gate + x * density);
    }
    const Expr rate = like(x, 2 * linear_factor) + like(x, 6 * cubic_factor) * (x * x);
    return grad * (gate + x * (gate * (like(x, 1) - gate) * rate));
  }

  static Tensor second_derivative(const Tensor& x, std::string_view approximate) {
    const Tensor squared = x * x;
    if (!uses_tanh(approximate)) return peak_density * exp(-0.5 * squared) * (2 - squared);
    const Tensor gate = sigmoid(2 * x * (linear_factor + cubic_factor * squared));
    const Tensor rate = 2 * linear_factor + 6 * cubic_factor * squared;
    return gate * (1 - gate) *
           (2 * rate + x * (1 - 2 * gate) * rate * rate + 12 * cubic_factor * squared);
  }

  static Tensor apply_to(const Tensor& grad, const Tensor& x, std::string_view approximate) {
    return call<GeluBackward>(grad, x, approximate);
  }

  static Tensor input_gradient(const Tensor& outer, const Tensor& grad, const Tensor& x,
                               std::string_view approximate) {
    return second_derivative(widen(x), approximate) * outer * grad;
  }

  static void vjp(Tape& tape, const Tensor& grad, const Tensor& x, std::string_view approximate) {
    tape.gradient(grad, apply_to, x, approximate);
    tape.gradient(x, input_gradient, grad, x, approximate);
  }
};

struct Gelu : Pointwise<Gelu, Domain::Floats, Tensor, std::string_view> {
  static constexpr std::string_view schema =
      "aten::gelu(Tensor self, *, str approximate=\"none\") -> Tensor";

  static void check(DType /*dtype*/, const Tensor& /*x*/, std::string_view approximate) {
    uses_tanh(approximate);
  }

  static Expr element(const Expr& x, std::string_view approximate) {
    return x * gelu_gate(x, approximate);
  }

  static void vjp(Tape& tape, const Tensor& x, std::string_view approximate) {
    tape.gradient(x, GeluBackward::apply_to, x, approximate);
  }
};

std::string_view name_of(GeluApproximation approximate) {
  return approximate == GeluApproximation::Tanh ? "tanh" : "none";
}

/// `function` of a floating `x`, rounded once.
template <class Function>
Tensor in_wide_floats(const Tensor& x, const Function& function) {
  check_floating(x);
  return to(function(widen(x)), x.dtype());
}

Tensor elu(const Tensor& x, const SymFloat& alpha, const SymFloat& scale,
           const SymFloat& input_scale) {
  return in_wide_floats(x, [&](const Tensor& wide) {
    const Tensor is_positive = wide > 0;
    // An overflow in the unused branch would make the gradient NaN.
    const Tensor below = expm1(where(is_positive, 0, wide) * input_scale) * (alpha * scale);
    return where(is_positive, wide * scale, below);
  });
}

Tensor celu(const Tensor& x, const SymFloat& alpha) {
  if (alpha == 0.0) fail<ValueError>("alpha must not be zero.");
  return elu(x, alpha, 1.0, 1.0 / alpha);
}

Tensor selu(const Tensor& x) { return elu(x, 1.6732632423543772, 1.0507009873554805, 1.0); }

Tensor hardtanh(const Tensor& x, const Scalar& low, const Scalar& high) {
  return clamp(x, number_for(low, x.dtype()), number_for(high, x.dtype()));
}

Tensor hardsigmoid(const Tensor& x) {
  return in_wide_floats(x, [](const Tensor& wide) { return (clamp(wide, -3, 3) + 3) / 6; });
}

Tensor hardswish(const Tensor& x) {
  return in_wide_floats(x, [](const Tensor& wide) { return wide * hardsigmoid(wide); });
}

Tensor hardshrink(const Tensor& x, const Scalar& width) {
  check_floating(x);
  return where(abs(x) <= width, 0, x);
}

Tensor softshrink(const Tensor& x, const SymFloat& width) {
  if (width < 0.0) fail<ValueError>("lambd is {}, but must not be negative.", width);
  return hardshrink(x, width) - (sign(x) * (abs(x) > width) * width);
}

Tensor threshold(const Tensor& x, const Scalar& limit, const Scalar& value) {
  return where(widen(x) <= number_for(limit, x.dtype()), number_for(value, x.dtype()), x);
}

Tensor mish(const Tensor& x) {
  return in_wide_floats(x, [](const Tensor& wide) { return wide * tanh(softplus(wide)); });
}

Tensor glu(const Tensor& x, int64_t dim) {
  const SymInt half = x.size(dim) / 2;
  if (!expect(x.size(dim) % 2 == 0)) {
    fail<ShapeError>("dimension {} of {} does not split into halves.", dim, x.sizes());
  }
  return in_wide_floats(x, [&](const Tensor& wide) {
    const Tensors halves = split_with_sizes(wide, {half, half}, dim);
    return halves[0] * sigmoid(halves[1]);
  });
}

Tensor prelu(const Tensor& x, const Tensor& weight) {
  check_floating(x);
  check_same_dtype(x, "the input", weight, "the weight");
  check_rank(weight, "the weight", 0, 1);
  Shape sizes(x.dim(), 1);
  if (x.dim() > 1) sizes[1] = weight.numel();
  const Tensor slopes = view(weight, sizes);
  check_broadcasts_to(slopes, "the weight", x.sizes());
  return where(x > 0, x, x * slopes);
}

}  // namespace

Tensor relu(const Tensor& x) { return call<Relu>(x); }
Tensor sigmoid(const Tensor& x) { return call<Sigmoid>(x); }
Tensor silu(const Tensor& x) { return call<Silu>(x); }
Tensor leaky_relu(const Tensor& x, const Scalar& negative_slope) {
  return call<LeakyRelu>(x, negative_slope);
}
Tensor gelu(const Tensor& x, GeluApproximation approximate) {
  return call<Gelu>(x, name_of(approximate));
}
Tensor softplus(const Tensor& x, const Scalar& beta, const Scalar& threshold) {
  return call<Softplus>(x, beta, threshold);
}

const Tensor& relu_(const Tensor& x) { return call_in_place<Relu>(x); }
const Tensor& sigmoid_(const Tensor& x) { return call_in_place<Sigmoid>(x); }
const Tensor& silu_(const Tensor& x) { return call_in_place<Silu>(x); }
const Tensor& gelu_(const Tensor& x, GeluApproximation approximate) {
  return call_in_place<Gelu>(x, name_of(approximate));
}
const Tensor& leaky_relu_(const Tensor& x, const Scalar& negative_slope) {
  return call_in_place<LeakyRelu>(x, negative_slope);
}

Tensor detail::log_sigmoid(const Tensor& x) {
  constexpr int linear_from = 40;  // Where the rest is below the precision of float64.
  return softplus(x, -1, linear_from);
}

void detail::register_activation(Registry& registry) {
  registry.add_with_in_place<Relu, LeakyRelu, Sigmoid, Silu, Gelu>();
  registry.add<Softplus>();
  registry.add<GeluBackward>();

  Catalog catalog(registry);
  constexpr InPlace too = InPlace::Too;
  catalog.add(
      "aten::elu(Tensor self, Scalar alpha=1, Scalar scale=1, Scalar input_scale=1) -> Tensor", elu,
      too);
  catalog.add("aten::celu(Tensor self, Scalar alpha=1.) -> Tensor", celu, too);
  catalog.add("aten::selu(Tensor self) -> Tensor", selu, too);
  catalog.add("aten::hardtanh(Tensor self, Scalar min_val=-1, Scalar max_val=1) -> Tensor",
              hardtanh, too);
  catalog.add(
      "aten::relu6(Tensor self) -> Tensor", [](const Tensor& x) { return hardtanh(x, 0, 6); }, too);
  catalog.add("aten::hardsigmoid(Tensor self) -> Tensor", hardsigmoid, too);
  catalog.add("aten::hardswish(Tensor self) -> Tensor", hardswish, too);
  catalog.add("aten::hardshrink(Tensor self, Scalar lambd=0.5) -> Tensor", hardshrink);
  catalog.add("aten::softshrink(Tensor self, Scalar lambd=0.5) -> Tensor", softshrink);
  catalog.add("aten::threshold(Tensor self, Scalar threshold, Scalar value) -> Tensor", threshold,
              too);
  catalog.add("aten::mish(Tensor self) -> Tensor", mish, too);
  catalog.add("aten::log_sigmoid(Tensor self) -> Tensor", log_sigmoid);
  catalog.add("aten::glu(Tensor self, int dim=-1) -> Tensor", glu);
  catalog.add("aten::prelu(Tensor self, Tensor weight) -> Tensor", prelu,
              {.autocast = CastPolicy::Narrow});
}

}  // namespace taper
