#include "taper/ops/nn/normalization.h"

#include <limits>

#include "taper/ops/nn/row_norm.h"
#include "taper/ops/pointwise/infix.h"
#include "taper/ops/reduction/reduced_dims.h"
#include "taper/ops/reduction/reduction.h"
#include "taper/ops/support.h"

namespace taper {
using namespace detail;
namespace {

using OptionalDType = std::optional<DType>;

/// `Definition::from_shifted` takes rows whose largest element is zero, so nothing overflows, and
/// `Definition::backward` needs only the result.
template <class Definition>
struct SoftmaxFamily {
  static Tensor body(const Tensor& x, int64_t dim, OptionalDType dtype) {
    const Tensor input = to(x, dtype.value_or(x.dtype()));
    check_floating(input);
    dim = wrap_dim(dim, x.dim());
    const Tensor wide = widen(contiguous(input));
    return to(Definition::from_shifted(wide - peak_of(wide, dim, KeepDim::Yes), dim),
              input.dtype());
  }

  static void vjp(Tape& tape, const Tensor& x, int64_t dim, OptionalDType /*dtype*/) {
    tape.gradient(x, Definition::backward, tape.result(), dim);
  }
};

struct Softmax : SoftmaxFamily<Softmax> {
  static constexpr std::string_view schema =
      "aten::softmax.int(Tensor self, int dim, ScalarType? dtype=None) -> Tensor";

  static Tensor from_shifted(const Tensor& x, int64_t dim) {
    const Tensor weights = exp(x);
    return weights * reciprocal(sum(weights, dim, KeepDim::Yes));
  }

  static Tensor backward(const Tensor& grad, const Tensor& y, int64_t dim) {
    const Tensor wide = widen(grad);
    return y * (wide - sum(wide * y, dim, KeepDim::Yes));
  }
};

struct LogSoftmax : SoftmaxFamily<LogSoftmax> {
  static constexpr std::string_view schema =
      "aten::log_softmax.int(Tensor self, int dim, ScalarType? dtype=None) -> Tensor";

  static Tensor from_shifted(const Tensor& x, int64_t dim) {
    return x - log(sum(exp(x), dim, KeepDim::Yes));
  }

  static Tensor backward(const Tensor& grad, const Tensor& y, int64_t dim) {
    const Tensor wide = widen(grad);
    return wide - exp(widen(y)) * sum(wide, dim, KeepDim::Yes);
  }
};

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

}  // namespace

Tensor softmax(const Tensor& x, int64_t dim, OptionalDType dtype) {
  return call<Softmax>(x, dim, dtype);
}
Tensor log_softmax(const Tensor& x, int64_t dim, OptionalDType dtype) {
  return call<LogSoftmax>(x, dim, dtype);
}
Tensor layer_norm(const Tensor& x, const Shape& normalized_shape, const Tensor& weight,
                  const Tensor& bias, double eps) {
  return call<LayerNorm>(x, normalized_shape, weight, bias, eps, true);
}
Tensor rms_norm(const Tensor& x, const Shape& normalized_shape, const Tensor& weight,
                std::optional<double> eps) {
  return call<RmsNorm>(x, normalized_shape, weight, eps);
}

void detail::register_normalization(Registry& registry) {
  registry.add<Softmax, LogSoftmax>();
  registry.add<LayerNorm, RmsNorm>();
}

}  // namespace taper
