#include "taper/ops/nn/row_norm.h"

#include "taper/ops/pointwise/infix.h"
#include "taper/ops/reduction/reduction.h"
#include "taper/ops/reduction/statistics.h"

namespace taper::detail {
namespace {

Results backward(const RowNorm& norm, const Tensor& grad, const Tensor& x, const Tensor& weight,
                 std::span<const bool> needed) {
  const auto row_mean = [&](const Tensor& values) { return mean(values, norm.dims, KeepDim::Yes); };
  const RowNorm::Rows rows = norm.normalize(x);
  const Tensor wide = widen(grad);
  Results grads(needed.size());
  if (needed[0]) {
    const Tensor inner = affine(wide, weight, {});
    // This comes first, as a stage joins a kernel only if that already reads one of its operands.
    const Tensor projection = rows.normalized * row_mean(inner * rows.normalized);
    const Tensor centered = norm.centers ? inner - row_mean(inner) : inner;
    grads[0] = (centered - projection) * rows.scale;
  }
  if (weight.defined() && needed[1]) grads[1] = wide * rows.normalized;
  return grads;
}

}  // namespace

RowNorm::Rows RowNorm::normalize(const Tensor& x) const {
  Rows rows;
  Tensor deviations = widen(x);
  if (centers) {
    rows.mean = mean(deviations, dims, KeepDim::Yes);
    deviations = deviations - rows.mean;
  }
  rows.variance = mean(deviations * deviations, dims, KeepDim::Yes);
  rows.scale = rsqrt(rows.variance + eps);
  rows.normalized = deviations * rows.scale;
  return rows;
}

Tensor RowNorm::forward(const Tensor& x, const Tensor& weight, const Tensor& bias) const {
  return to(affine(normalize(contiguous(x)).normalized, weight, bias), x.dtype());
}

void RowNorm::record(Tape& tape, const Tensor& x, const Tensor& weight, const Tensor& bias) const {
  const auto rule = [*this](const Results& grads, std::span<const bool> needed, Arguments saved) {
    if (!grads[0].defined()) return Results(needed.size());
    return backward(*this, grads[0], saved[0].tensor(), saved[1].tensor(), needed);
  };
  tape.gradients(weight.defined() ? Results{x, weight} : Results{x}, rule, {x, weight});
  if (bias.defined()) tape.gradient(bias, widen);
}

Tensor affine(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  const Tensor scaled = weight.defined() ? x * weight : x;
  return bias.defined() ? scaled + bias : scaled;
}

void check_parameter_dtype(const Tensor& parameter, std::string_view role, const Tensor& x) {
  if (parameter.dtype() == compute_dtype(x.dtype())) return;
  check_same_dtype(x, "the input", parameter, role);
}

Tensors with_statistics(const Tensor& y, const Tensor& x, const Dims& dims, double eps,
                        const Tensor& weight, const Shape& sizes) {
  const RowNorm::Rows rows = RowNorm{.dims = dims, .eps = eps, .centers = true}.normalize(x);
  const DType dtype = weight.defined() ? weight.dtype() : x.dtype();
  return {y, reshape(to(rows.mean, dtype), sizes), reshape(to(rows.scale, dtype), sizes)};
}

Tensors norm_gradients(const Tensor& grad, const Tensor& x, const Tensor& row_mean,
                       const Tensor& scale, const Tensor& weight, const Dims& dims,
                       const Dims& rest, const Dims& wanted) {
  if (wanted.size() != 3) fail<ValueError>("output_mask must have three flags.");
  const Tensor wide = widen(grad);
  const Tensor normalized = (widen(x) - row_mean) * scale;
  const auto of_parameter = [&](const Tensor& terms) {
    return converted(rest.empty() ? terms : sum(terms, rest),
                     weight.defined() ? weight.dtype() : x.dtype(), true, {});
  };
  Tensors grads(3);
  if (wanted[0] != 0) {
    const Tensor inner = affine(wide, weight, {});
    const Tensor along = normalized * mean(inner * normalized, dims, KeepDim::Yes);
    grads[0] = to((inner - mean(inner, dims, KeepDim::Yes) - along) * scale, x.dtype());
  }
  if (wanted[1] != 0) grads[1] = of_parameter(wide * normalized);
  if (wanted[2] != 0) grads[2] = of_parameter(wide);
  return grads;
}

}  // namespace taper::detail
