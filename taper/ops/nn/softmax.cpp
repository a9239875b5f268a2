// Softmax and its logarithm.

#include "taper/ops/catalog.h"
#include "taper/ops/reduction/reduced_dims.h"

namespace taper {
using namespace detail;
namespace {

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
  static constexpr OperatorTraits traits = {.kind = OpKind::Softmax};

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
  static constexpr OperatorTraits traits = {.kind = OpKind::Softmax};

  static Tensor from_shifted(const Tensor& x, int64_t dim) {
    return x - log(sum(exp(x), dim, KeepDim::Yes));
  }

  static Tensor backward(const Tensor& grad, const Tensor& y, int64_t dim) {
    const Tensor wide = widen(grad);
    return wide - exp(widen(y)) * sum(wide, dim, KeepDim::Yes);
  }
};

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

Tensor softmax(const Tensor& x, int64_t dim, OptionalDType dtype) {
  return call<Softmax>(x, dim, dtype);
}

Tensor log_softmax(const Tensor& x, int64_t dim, OptionalDType dtype) {
  return call<LogSoftmax>(x, dim, dtype);
}

void detail::register_softmax(Registry& registry) {
  registry.add<Softmax, LogSoftmax>();

  Catalog catalog(registry);
  catalog.add("aten::_softmax(Tensor self, int dim, bool half_to_float) -> Tensor",
              core_softmax<softmax>);
  catalog.add("aten::_log_softmax(Tensor self, int dim, bool half_to_float) -> Tensor",
              core_softmax<log_softmax>);
  catalog.add("aten::_safe_softmax(Tensor self, int dim, ScalarType? dtype=None) -> Tensor",
              safe_softmax);
}

}  // namespace taper
