// Layer and RMS normalization.

#include <limits>
#include "taper/ops/catalog.h"
#include "taper/ops/nn/row_norm.h"

namespace taper {
using namespace detail;
namespace {

/// The last dimensions of `x`, after checking that they have the sizes `shape`.
Dims normalized_dims(const Tensor& x, const Shape& shape) {
  check_floating(x);
  const int64_t first = x.dim() - std::ssize(shape);
  if (shape.empty() || first < 0 || !expect_equal(sizes_between(x, first, x.dim()), shape)) {
    fail<ShapeError>("normalized_shape {} must be one or more last sizes of the input {}.", shape,
                     x.sizes());
  }
  return dim_range(first, x.dim());
}

void check_affine(const Tensor& parameter, std::string_view role, const Tensor& x,
                  const Shape& shape) {
  if (!parameter.defined()) return;
  if (!expect_equal(parameter.sizes(), shape)) {
    fail<ShapeError>("{} {} must have the sizes of normalized_shape {}.", role, parameter.sizes(),
                     shape);
  }
  check_parameter_dtype(parameter, role, x);
}

struct LayerNorm {
  static constexpr std::string_view schema =
      "aten::layer_norm(Tensor input, SymInt[] normalized_shape, Tensor? weight=None, "
      "Tensor? bias=None, float eps=1e-05, bool cudnn_enable=True) -> Tensor";
  static constexpr OperatorTraits traits = {.kind = OpKind::RowNorm};

  static RowNorm rows(const Tensor& x, const Shape& shape, double eps) {
    return {.dims = normalized_dims(x, shape), .eps = eps, .centers = true};
  }

  static Tensor body(const Tensor& x, const Shape& shape, const Tensor& weight, const Tensor& bias,
                     double eps, bool /*cudnn_enable*/) {
    const RowNorm norm = rows(x, shape, eps);
    check_affine(weight, "the weight", x, shape);
    check_affine(bias, "the bias", x, shape);
    return norm.forward(x, weight, bias);
  }

  static void vjp(Tape& tape, const Tensor& x, const Shape& shape, const Tensor& weight,
                  const Tensor& bias, double eps, bool /*cudnn_enable*/) {
    rows(x, shape, eps).record(tape, x, weight, bias);
  }
};

struct RmsNorm {
  static constexpr std::string_view schema =
      "aten::rms_norm(Tensor input, SymInt[] normalized_shape, Tensor? weight=None, "
      "float? eps=None) -> Tensor";
  static constexpr OperatorTraits traits = {.kind = OpKind::RowNorm};

  static RowNorm rows(const Tensor& x, const Shape& shape, std::optional<double> eps) {
    const double machine_eps = x.dtype() == DType::Float64 ? std::numeric_limits<double>::epsilon()
                                                           : std::numeric_limits<float>::epsilon();
    return {.dims = normalized_dims(x, shape), .eps = eps.value_or(machine_eps)};
  }

  static Tensor body(const Tensor& x, const Shape& shape, const Tensor& weight,
                     std::optional<double> eps) {
    const RowNorm norm = rows(x, shape, eps);
    check_affine(weight, "the weight", x, shape);
    return norm.forward(x, weight, {});
  }

  static void vjp(Tape& tape, const Tensor& x, const Shape& shape, const Tensor& weight,
                  std::optional<double> eps) {
    rows(x, shape, eps).record(tape, x, weight, {});
  }
};

Tensors native_layer_norm(const Tensor& x, const Shape& shape, const Tensor& weight,
                          const Tensor& bias, double eps) {
  const Tensor y = layer_norm(x, shape, weight, bias, eps);
  const int64_t first = x.dim() - std::ssize(shape);
  return with_statistics(y, contiguous(detach(x)), dim_range(first, x.dim()), eps, weight,
                         joined(sizes_between(x, 0, first), Shape(shape.size(), 1)));
}

Tensors layer_norm_backward(const Tensor& grad, const Tensor& x, const Shape& shape,
                            const Tensor& row_mean, const Tensor& scale, const Tensor& weight,
                            const Tensor& /*bias*/, const Dims& wanted) {
  check_rank(x, "the input", std::ssize(shape));
  const int64_t first = x.dim() - std::ssize(shape);
  const Shape sizes = joined(sizes_between(x, 0, first), Shape(shape.size(), 1));
  return norm_gradients(grad, x, reshape(row_mean, sizes), reshape(scale, sizes), weight,
                        dim_range(first, x.dim()), dim_range(0, first), wanted);
}

}  // namespace

Tensor layer_norm(const Tensor& x, const Shape& normalized_shape, const Tensor& weight,
                  const Tensor& bias, double eps) {
  return call<LayerNorm>(x, normalized_shape, weight, bias, eps, true);
}

Tensor rms_norm(const Tensor& x, const Shape& normalized_shape, const Tensor& weight,
                std::optional<double> eps) {
  return call<RmsNorm>(x, normalized_shape, weight, eps);
}

void detail::register_layer_norm(Registry& registry) {
  registry.add<LayerNorm, RmsNorm>();

  Catalog catalog(registry);
  catalog.add(
      "aten::native_layer_norm(Tensor input, SymInt[] normalized_shape, Tensor? weight, "
      "Tensor? bias, float eps) -> (Tensor, Tensor, Tensor)",
      native_layer_norm);
  catalog.add(
      "aten::native_layer_norm_backward(Tensor grad_out, Tensor input, SymInt[] normalized_shape, "
      "Tensor mean, Tensor rstd, Tensor? weight, Tensor? bias, bool[3] output_mask) "
      "-> (Tensor, Tensor, Tensor)",
      layer_norm_backward);
}

}  // namespace taper
