#include "taper/ops/reduction/scan.h"

#include <algorithm>
#include <cmath>
#include "taper/ops/catalog.h"
#include "taper/ops/preconditions.h"
#include "taper/ops/reduction/reduced_dims.h"

namespace taper {
using namespace detail;
namespace {

template <loop::Reduction reduction>
struct Scan {
  static constexpr Form form = Form::Write;

  static TensorType infer(const Tensor& x, int64_t dim, OptionalDType dtype) {
    wrap_dim(dim, x.dim());
    return contiguous_type(total_dtype(x, dtype), x.sizes());
  }

  static void lower(Lowering& loop, const Tensor& x, int64_t dim, OptionalDType /*dtype*/) {
    const DType dtype = loop.result_type().dtype;
    // A running total cannot be summed in blocks, so each step would round it.
    const DType running = is_floating(dtype) ? DType::Float64 : dtype;
    const Dims serial = x.dim() == 0 ? Dims() : Dims(wrap_dim(dim, x.dim()));
    loop.write({.extents = x.sizes(), .serial = serial}, [=](Lowering& inner, const Index& at) {
      Expr value = cast(cast(inner.load(x, at), dtype), running);
      if (!at.empty()) value = inner.scan(reduction_on(dtype, reduction), value);
      return Lowering::Store{.at = at, .value = cast(value, dtype)};
    });
  }
};

struct Cumsum : Scan<loop::Reduction::Add> {
  static constexpr std::string_view schema =
      "aten::cumsum(Tensor self, int dim, *, ScalarType? dtype=None) -> Tensor";
  static constexpr OperatorTraits traits = {.linearity = Linearity::Linear};

  static void vjp(Tape& tape, const Tensor& x, int64_t dim, OptionalDType /*dtype*/) {
    tape.gradient(x, [dim](const Tensor& grad) { return flip(cumsum(flip(grad, dim), dim), dim); });
  }
};

/// Each element of the last dimension replaced by the one before it, the first by `first`.
Tensor delayed(const Tensor& x, const Scalar& first) { return pad(x, {1, -1}, first); }

/// `y[i] = factors[i] * y[i - 1] + terms[i]` along the last dimension of two float32 or float64
/// tensors of one type. Its gradient is another such recurrence, so cumprod has derivatives of
/// every order without dividing by elements that may be zero.
struct Recurrence {
  static constexpr std::string_view schema =
      "prims::recurrence(Tensor factors, Tensor terms) -> Tensor";
  static constexpr Form form = Form::Host;

  static TensorTypes infer(const Tensor& factors, const Tensor& terms) {
    need_sizes(factors, terms.sizes());
    return {contiguous_type(terms.dtype(), terms.sizes())};
  }

  /// `s[i] = factors[i + 1] * s[i + 1] + grad[i]`.
  static Tensor backward(const Tensor& grad, const Tensor& factors) {
    return flip(call<Recurrence>(delayed(flip(factors, -1), 0), flip(grad, -1)).front(), -1);
  }

  static Tensor factor_gradient(const Tensor& grad, const Tensor& factors, const Tensor& y) {
    return backward(grad, factors) * delayed(y, 0);
  }

  static void vjp(Tape& tape, const Tensor& factors, const Tensor& terms) {
    tape.gradient(factors, factor_gradient, factors, tape.result());
    tape.gradient(terms, backward, factors);
  }

  template <class T>
  static void fill(T* out, const std::vector<T>& factors, const std::vector<T>& terms,
                   size_t length) {
    double running = 0;
    for (size_t i = 0; i < terms.size(); ++i) {
      running = i % length == 0 ? terms[i] : (factors[i] * running) + terms[i];
      out[i] = static_cast<T>(running);
    }
  }

  static void run(const Results& results, const Tensor& factors, const Tensor& terms) {
    const Tensor& y = results.front();
    const auto length = static_cast<size_t>(y.size(-1).value());
    if (y.dtype() == DType::Float32) {
      fill(y.data_ptr<float>(), factors.to_vector<float>(), terms.to_vector<float>(), length);
    } else {
      fill(y.data_ptr<double>(), factors.to_vector<double>(), terms.to_vector<double>(), length);
    }
  }
};

struct Cumprod : Scan<loop::Reduction::Mul> {
  static constexpr std::string_view schema =
      "aten::cumprod(Tensor self, int dim, *, ScalarType? dtype=None) -> Tensor";

  static Tensor backward(const Tensor& grad, const Tensor& x, const Tensor& y, int64_t dim) {
    if (x.dim() == 0) return grad;
    const auto rows = [&](const Tensor& t) {
      return transpose(to(t, compute_dtype(y.dtype())), dim, -1);
    };
    return transpose(Recurrence::backward(rows(grad), rows(x)) * delayed(rows(y), 1), dim, -1);
  }

  static void vjp(Tape& tape, const Tensor& x, int64_t dim, OptionalDType /*dtype*/) {
    tape.gradient(x, backward, x, tape.result(), dim);
  }
};

/// The largest or smallest element so far along a wrapped dimension.
struct RunningExtreme {
  static constexpr std::string_view schema =
      "prims::running_extreme(Tensor self, int dim, int reduction) -> Tensor";
  static constexpr Form form = Form::Write;
  static constexpr bool differentiable = false;

  static TensorType infer(const Tensor& x, int64_t dim, loop::Reduction reduction) {
    need_dim(x, dim);
    need(reduction == loop::Reduction::Min || reduction == loop::Reduction::Max, "an extreme");
    return contiguous_type(x.dtype(), x.sizes());
  }
  static void lower(Lowering& loop, const Tensor& x, int64_t dim, loop::Reduction reduction) {
    loop.write({.extents = x.sizes(), .serial = dim}, [=](Lowering& inner, const Index& at) {
      const Expr value = cast(inner.load(x, at), compute_dtype(x.dtype()));
      return Lowering::Store{at, cast(inner.scan(reduction, value), x.dtype())};
    });
  }
};

/// The last of equal extremes gives the index and takes the gradient.
template <loop::Reduction reduction>
Tensors running_extreme(const Tensor& x, int64_t dim) {
  dim = wrap_dim(dim, x.dim());
  if (x.dim() == 0) return {clone(x), zeros({}, DType::Int64)};
  const Tensor sets_record = (x == call<RunningExtreme>(detach(x), dim, reduction)) | isnan(x);
  const Tensor positions = call<RunningExtreme>(where(sets_record, positions_along(x, dim), 0), dim,
                                                loop::Reduction::Max);
  return {gather(x, dim, positions), positions};
}

/// Along the last dimension of a float64 tensor.
struct RunningLogSum {
  static constexpr std::string_view schema = "prims::running_log_sum(Tensor rows) -> Tensor";
  static constexpr Form form = Form::Host;

  static TensorTypes infer(const Tensor& rows) {
    need_dim(rows, 0);
    return {contiguous_type(DType::Float64, rows.sizes())};
  }
  static void run(const Results& results, const Tensor& rows) {
    auto* const out = results.front().data_ptr<double>();
    const int64_t length = rows.size(-1).value();
    for (int64_t i = 0; const double term : rows.to_vector<double>()) {
      const double total = i % length == 0 ? -infinity : out[i - 1];
      const double gap = term == total ? 0 : std::abs(term - total);
      out[i++] = std::max(term, total) + std::log1p(std::exp(-gap));
    }
  }
  static void vjp(Tape& tape, const Tensor& x);
};

/// The same for any floating dtype, in which the gradient takes its steps.
struct RowLogSums {
  static constexpr std::string_view schema = "prims::row_log_sums(Tensor rows) -> Tensor";

  static Tensor body(const Tensor& rows) {
    return to(call<RunningLogSum>(to(rows, DType::Float64)).front(), rows.dtype());
  }
  /// Sums in logarithms too, the positive and the negative terms apart.
  static Tensor backward(const Tensor& grad, const Tensor& x, const Tensor& y) {
    const auto part = [&](const Tensor& terms) {
      const Tensor logs =
          where(terms > 0, log(where(terms > 0, terms, 1)), -largest_finite(y.dtype()));
      return exp(flip(call<RowLogSums>(flip(logs - y, -1)), -1) + x);
    };
    return part(grad) - part(-grad);
  }
  static void vjp(Tape& tape, const Tensor& x) { tape.gradient(x, backward, x, tape.result()); }
};

void RunningLogSum::vjp(Tape& tape, const Tensor& x) { RowLogSums::vjp(tape, x); }

Tensor logcumsumexp(const Tensor& x, int64_t dim) {
  check_floating(x);
  const Tensor rows = transpose(with_rank(x, 1), dim, -1);
  return view(contiguous(transpose(call<RowLogSums>(rows), dim, -1)), x.sizes());
}

}  // namespace

Tensor cumsum(const Tensor& x, int64_t dim, OptionalDType dtype) {
  return call<Cumsum>(x, dim, dtype);
}
Tensor cumprod(const Tensor& x, int64_t dim, OptionalDType dtype) {
  return call<Cumprod>(x, dim, dtype);
}
const Tensor& cumsum_(const Tensor& x, int64_t dim) {
  return call_in_place<Cumsum>(x, dim, x.dtype());
}
const Tensor& cumprod_(const Tensor& x, int64_t dim) {
  return call_in_place<Cumprod>(x, dim, x.dtype());
}

void detail::register_scan(Registry& registry) {
  registry.add_with_in_place<Cumsum, Cumprod>();
  registry.add<Recurrence>();
  registry.add<RunningExtreme, RunningLogSum, RowLogSums>();

  Catalog catalog(registry);
  catalog.add("aten::cummax(Tensor self, int dim) -> (Tensor values, Tensor indices)",
              running_extreme<loop::Reduction::Max>);
  catalog.add("aten::cummin(Tensor self, int dim) -> (Tensor values, Tensor indices)",
              running_extreme<loop::Reduction::Min>);
  catalog.add("aten::logcumsumexp(Tensor self, int dim) -> Tensor", logcumsumexp);
}

}  // namespace taper
