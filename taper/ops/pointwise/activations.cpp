// Further activation functions, and the forms of softmax in Core ATen graphs.

#include "taper/ops/catalog.h"

namespace taper::detail::by_name {
namespace {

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

template <Tensor (*function)(const Tensor&, int64_t, OptionalDType)>
Tensor core_softmax(const Tensor& x, int64_t dim, bool half_to_float) {
  return function(x, dim, half_to_float ? DType::Float32 : x.dtype());
}

/// Gives zeros for a row of nothing but minus infinity.
Tensor safe_softmax(const Tensor& x, int64_t dim, OptionalDType dtype) {
  const Tensor is_blind = all(x == -infinity, dim, KeepDim::Yes);
  return where(is_blind, 0, softmax(where(is_blind, 0, x), dim, dtype));
}

}  // namespace

Tensor log_sigmoid(const Tensor& x) {
  constexpr int linear_from = 40;  // Where the rest is below the precision of float64.
  return softplus(x, -1, linear_from);
}

void add_activations(Catalog& catalog) {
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
  catalog.add("aten::prelu(Tensor self, Tensor weight) -> Tensor", prelu);
  catalog.add("aten::_softmax(Tensor self, int dim, bool half_to_float) -> Tensor",
              core_softmax<softmax>);
  catalog.add("aten::_log_softmax(Tensor self, int dim, bool half_to_float) -> Tensor",
              core_softmax<log_softmax>);
  catalog.add("aten::_safe_softmax(Tensor self, int dim, ScalarType? dtype=None) -> Tensor",
              safe_softmax);
}

}  // namespace taper::detail::by_name
