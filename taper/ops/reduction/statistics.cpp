#include "taper/ops/reduction/statistics.h"

#include <cmath>

#include "taper/ops/catalog.h"
#include "taper/ops/dtypes/complex.h"
#include "taper/ops/reduction/reduced_dims.h"

namespace taper {
using namespace detail;
namespace {

/// `x^exponent` for a positive exponent. At zero the gradient is zero, as PyTorch defines it for
/// norms, where the formula would give an infinity.
Tensor power_flat_at_zero(const Tensor& x, double exponent) {
  const Tensor is_zero = x == 0;
  return where(is_zero, 0, pow(where(is_zero, 1, x), exponent));
}

struct Mean {
  static constexpr std::string_view schema =
      "aten::mean.dim(Tensor self, int[1]? dim, bool keepdim=False, *, ScalarType? dtype=None) "
      "-> Tensor";
  static constexpr OperatorTraits traits = {.kind = OpKind::Mean};

  static Tensor body(const Tensor& x, const OptionalDims& listed, KeepDim keepdim,
                     OptionalDType requested) {
    const DType dtype = requested.value_or(x.dtype());
    // The sum converts each element as it goes, which spares a wide copy.
    const Tensor input = is_floating(dtype) && compute_dtype(dtype) == dtype ? x : to(x, dtype);
    if (!is_floating(dtype)) check_floating(input);
    const Dims dims = listed.value_or(Dims());
    const Tensor total = sum(input, dims, keepdim, compute_dtype(dtype));
    return to(total / ReducedDims(x, dims, keepdim).count(), dtype);
  }
};

/// Takes the mean first, since the one-pass formula cancels where the mean is large.
Tensor wide_variance(const Tensor& x, const Dims& dims, const Scalar& correction, KeepDim keepdim) {
  check_floating(x);
  const SymInt count = ReducedDims(x, dims, keepdim).count();
  const Tensor wide = widen(x);
  const Tensor squares = sum(square(wide - mean(wide, dims, KeepDim::Yes)), dims, keepdim);
  if (!is_floating(correction.dtype())) return squares / max(count - correction.to_int(), 0);
  const SymFloat degrees = SymFloat(count) - correction.to_float();
  return squares / (degrees > 0.0 ? degrees : 0.0);
}

struct Var {
  static constexpr std::string_view schema =
      "aten::var.correction(Tensor self, int[1]? dim=None, *, Scalar? correction=None, "
      "bool keepdim=False) -> Tensor";

  static Tensor body(const Tensor& x, const OptionalDims& dims,
                     const std::optional<Scalar>& correction, KeepDim keepdim) {
    return to(wide_variance(x, dims.value_or(Dims()), correction.value_or(1), keepdim), x.dtype());
  }
};

struct Std {
  static constexpr std::string_view schema =
      "aten::std.correction(Tensor self, int[1]? dim=None, *, Scalar? correction=None, "
      "bool keepdim=False) -> Tensor";

  static Tensor body(const Tensor& x, const OptionalDims& dims,
                     const std::optional<Scalar>& correction, KeepDim keepdim) {
    const Tensor variance =
        wide_variance(x, dims.value_or(Dims()), correction.value_or(1), keepdim);
    return to(power_flat_at_zero(variance, 0.5), x.dtype());
  }
};

struct VectorNorm {
  static constexpr std::string_view schema =
      "aten::linalg_vector_norm(Tensor self, Scalar ord=2, int[1]? dim=None, bool keepdim=False, "
      "*, ScalarType? dtype=None) -> Tensor";

  static Tensor norm(const Tensor& x, double order, const Dims& dims, KeepDim keepdim) {
    if (order == 2) return power_flat_at_zero(sum(square(x), dims, keepdim), 0.5);
    if (order == 1) return sum(abs(x), dims, keepdim);
    if (order == 0) return sum(where(x == 0, sign(x), 1), dims, keepdim);  // Keeps a history.
    if (std::isinf(order)) return (order > 0 ? amax : amin)(abs(x), dims, keepdim);
    if (order < 0) {
      ReducedDims(x, dims, keepdim).check_not_empty();
      // One zero makes the norm zero. Kept out of the powers, it leaves the gradient zero too.
      const Tensor is_zero = x == 0;
      const Tensor total = sum(pow(where(is_zero, 1, abs(x)), order), dims, keepdim);
      return pow(total, 1 / order) * (sum(is_zero, dims, keepdim) == 0);
    }
    return power_flat_at_zero(sum(power_flat_at_zero(abs(x), order), dims, keepdim), 1 / order);
  }

  static Tensor body(const Tensor& x, double order, const OptionalDims& dims, KeepDim keepdim,
                     OptionalDType requested) {
    check_floating(x);
    const Tensor input = to(x, requested.value_or(x.dtype()));
    return to(norm(widen(input), order, dims.value_or(Dims()), keepdim), input.dtype());
  }
};

struct LogSumExp {
  static constexpr std::string_view schema =
      "aten::logsumexp(Tensor self, int[1] dim, bool keepdim=False) -> Tensor";

  static Tensor body(const Tensor& x, const Dims& dims, KeepDim keepdim) {
    const DType dtype = floating_dtype(x);
    const Tensor wide = to(x, compute_dtype(dtype));
    const ReducedDims reduced(x, dims, keepdim);
    const Tensor peak = peak_of(real(wide), dims, keepdim);
    const Tensor shift = where(isinf(peak), 0, peak);  // Infinity minus itself would be NaN.
    return to(log(sum(exp(wide - reduced.restore(shift)), dims, keepdim)) + shift, dtype);
  }

  static Tensor backward(const Tensor& grad, const Tensor& x, const Tensor& y, const Dims& dims,
                         KeepDim keepdim) {
    const ReducedDims reduced(x, dims, keepdim);
    return reduced.restore(grad) * conj(exp(widen(x) - reduced.restore(y)));
  }

  static void vjp(Tape& tape, const Tensor& x, const Dims& dims, KeepDim keepdim) {
    tape.gradient(x, backward, x, tape.result(), dims, keepdim);
  }
};

using Spread = Tensor (*)(const Tensor&, const Dims&, const Scalar& correction, KeepDim);

template <Spread spread>
Tensors with_mean(const Tensor& x, const OptionalDims& listed, const OptionalScalar& correction,
                  KeepDim keepdim) {
  const Dims dims = listed.value_or(Dims());
  return {spread(x, dims, correction.value_or(1), keepdim), mean(x, dims, keepdim)};
}

/// The overloads of `var` or `std`, and of the same together with the mean.
template <Spread spread>
void add_spread(Catalog& catalog, std::string_view name) {
  const auto add = [&](std::string_view rest, auto body) {
    catalog.add(fmt::format("aten::{}{}", name, rest), body);
  };
  add("(Tensor self, bool unbiased=True) -> Tensor",
      [](const Tensor& x, bool unbiased) { return spread(x, {}, int{unbiased}, KeepDim::No); });
  add(".dim(Tensor self, int[1]? dim, bool unbiased=True, bool keepdim=False) -> Tensor",
      [](const Tensor& x, const OptionalDims& dims, bool unbiased, KeepDim keepdim) {
        return spread(x, dims.value_or(Dims()), int{unbiased}, keepdim);
      });
  add("_mean(Tensor self, bool unbiased=True) -> (Tensor, Tensor)",
      [](const Tensor& x, bool unbiased) {
        return with_mean<spread>(x, {}, int{unbiased}, KeepDim::No);
      });
  add("_mean.dim(Tensor self, int[1]? dim, bool unbiased=True, bool keepdim=False) "
      "-> (Tensor, Tensor)",
      [](const Tensor& x, const OptionalDims& dims, bool unbiased, KeepDim keepdim) {
        return with_mean<spread>(x, dims, int{unbiased}, keepdim);
      });
  add("_mean.correction(Tensor self, int[1]? dim=None, *, Scalar? correction=None, "
      "bool keepdim=False) -> (Tensor, Tensor)",
      with_mean<spread>);
}

}  // namespace

Tensor mean(const Tensor& x, const Dims& dims, KeepDim keepdim, OptionalDType dtype) {
  return call<Mean>(x, dims, keepdim, dtype);
}
Tensor var(const Tensor& x, const Dims& dims, const Scalar& correction, KeepDim keepdim) {
  return call<Var>(x, dims, correction, keepdim);
}
Tensor stddev(const Tensor& x, const Dims& dims, const Scalar& correction, KeepDim keepdim) {
  return call<Std>(x, dims, correction, keepdim);
}
Tensor vector_norm(const Tensor& x, const Scalar& ord, const Dims& dims, KeepDim keepdim) {
  return call<VectorNorm>(x, ord.to_float().value(), dims, keepdim, std::nullopt);
}
Tensor logsumexp(const Tensor& x, const Dims& dims, KeepDim keepdim) {
  return call<LogSumExp>(x, dims, keepdim);
}

void detail::register_statistics(Registry& registry) {
  registry.add<Mean, Var, Std, VectorNorm, LogSumExp>();

  Catalog catalog(registry);
  catalog.add("aten::mean(Tensor self, *, ScalarType? dtype=None) -> Tensor",
              [](const Tensor& x, OptionalDType dtype) { return mean(x, {}, KeepDim::No, dtype); });
  add_spread<var>(catalog, "var");
  add_spread<stddev>(catalog, "std");
}

}  // namespace taper
