#pragma once

// More reductions and scans, with `dims`, `keepdim` and `dtype` as in reduction/reduction.h.

#include <cstdint>
#include <optional>
#include <string_view>

#include "taper/core/base/export.h"
#include "taper/ops/functions/by_name.h"
#include "taper/ops/reduction/reduction.h"

TAPER_API_BEGIN

namespace taper {

inline Tensor count_nonzero(const Tensor& x, const Dims& dims = {}) {
  return detail::call_named("count_nonzero.dim_IntList", {x, dims});
}
/// The sum of a matrix's diagonal.
inline Tensor trace(const Tensor& x) { return detail::call_named("trace", {x}); }
/// Sums over the dimensions along which `sizes` would broadcast to those of `x`.
inline Tensor sum_to_size(const Tensor& x, const Shape& sizes) {
  return detail::call_named("sum_to_size", {x, sizes});
}
/// `vector_norm`, under its older name.
inline Tensor norm(const Tensor& x, const Scalar& p = 2, const Dims& dims = {},
                   KeepDim keepdim = KeepDim::No) {
  return detail::call_named("norm.ScalarOpt_dim", {x, p, dims, keepdim});
}
/// The `p`-norm of `a - b`.
inline Tensor dist(const Tensor& a, const Tensor& b, const Scalar& p = 2) {
  return detail::call_named("dist", {a, b, p});
}
/// Scales each slice along `dim` whose `p`-norm exceeds `maxnorm` down to that.
inline Tensor renorm(const Tensor& x, const Scalar& p, int64_t dim, const Scalar& maxnorm) {
  return detail::call_named("renorm", {x, p, dim, maxnorm});
}
inline const Tensor& renorm_(const Tensor& x, const Scalar& p, int64_t dim, const Scalar& maxnorm) {
  return detail::call_named_("renorm_", x, {p, dim, maxnorm});
}

struct MinAndMax {
  Tensor min;
  Tensor max;
};

inline MinAndMax aminmax(const Tensor& x, std::optional<int64_t> dim = {},
                         KeepDim keepdim = KeepDim::No) {
  return detail::call_named_pair<MinAndMax>("aminmax", {x, dim, keepdim});
}

struct SpreadAndMean {
  Tensor spread;
  Tensor mean;
};

// `var` or `stddev`, together with `mean`.
inline SpreadAndMean var_mean(const Tensor& x, const Dims& dims = {}, const Scalar& correction = 1,
                              KeepDim keepdim = KeepDim::No) {
  return detail::call_named_pair<SpreadAndMean>("var_mean.correction",
                                                {x, dims, correction, keepdim});
}
inline SpreadAndMean std_mean(const Tensor& x, const Dims& dims = {}, const Scalar& correction = 1,
                              KeepDim keepdim = KeepDim::No) {
  return detail::call_named_pair<SpreadAndMean>("std_mean.correction",
                                                {x, dims, correction, keepdim});
}

/// The lower of the two middle elements if their number is even.
inline Tensor median(const Tensor& x) { return detail::call_named("median", {x}); }
inline ValuesAndIndices median(const Tensor& x, int64_t dim, KeepDim keepdim = KeepDim::No) {
  return detail::call_named_pair<ValuesAndIndices>("median.dim", {x, dim, keepdim});
}
/// The `k`th smallest element, counted from 1.
inline ValuesAndIndices kthvalue(const Tensor& x, const SymInt& k, int64_t dim = -1,
                                 KeepDim keepdim = KeepDim::No) {
  return detail::call_named_pair<ValuesAndIndices>("kthvalue", {x, k, dim, keepdim});
}
/// `q`, in [0, 1], is a number or a vector, which adds a first dimension. Between two elements it
/// takes "linear", "lower", "higher", "nearest" or "midpoint".
inline Tensor quantile(const Tensor& x, const Operand& q, std::optional<int64_t> dim = {},
                       KeepDim keepdim = KeepDim::No, std::string_view interpolation = "linear") {
  return detail::call_named("quantile", {x, q, dim, keepdim, interpolation});
}
/// The values of `sort` along dimension 0.
inline Tensor msort(const Tensor& x) { return detail::call_named("msort", {x}); }

// These leave out NaN.
inline Tensor nansum(const Tensor& x, const Dims& dims = {}, KeepDim keepdim = KeepDim::No,
                     std::optional<DType> dtype = {}) {
  return detail::call_named("nansum", {x, dims, keepdim, dtype});
}
inline Tensor nanmean(const Tensor& x, const Dims& dims = {}, KeepDim keepdim = KeepDim::No,
                      std::optional<DType> dtype = {}) {
  return detail::call_named("nanmean", {x, dims, keepdim, dtype});
}
inline Tensor nanmedian(const Tensor& x) { return detail::call_named("nanmedian", {x}); }
inline ValuesAndIndices nanmedian(const Tensor& x, int64_t dim, KeepDim keepdim = KeepDim::No) {
  return detail::call_named_pair<ValuesAndIndices>("nanmedian.dim", {x, dim, keepdim});
}
inline Tensor nanquantile(const Tensor& x, const Operand& q, std::optional<int64_t> dim = {},
                          KeepDim keepdim = KeepDim::No,
                          std::string_view interpolation = "linear") {
  return detail::call_named("nanquantile", {x, q, dim, keepdim, interpolation});
}

// Running extremes, and the running `logsumexp`.
inline ValuesAndIndices cummax(const Tensor& x, int64_t dim) {
  return detail::call_named_pair<ValuesAndIndices>("cummax", {x, dim});
}
inline ValuesAndIndices cummin(const Tensor& x, int64_t dim) {
  return detail::call_named_pair<ValuesAndIndices>("cummin", {x, dim});
}
inline Tensor logcumsumexp(const Tensor& x, int64_t dim) {
  return detail::call_named("logcumsumexp", {x, dim});
}

/// The differences of neighbours, taken `n` times, after joining `prepend` and `append` to `x`.
inline Tensor diff(const Tensor& x, int64_t n = 1, int64_t dim = -1, const Tensor& prepend = {},
                   const Tensor& append = {}) {
  return detail::call_named("diff", {x, n, dim, prepend, append});
}
/// The integral of `y` by the trapezoidal rule. `spacing` is a number, or the points themselves.
inline Tensor trapezoid(const Tensor& y, const Operand& spacing = 1, int64_t dim = -1) {
  return detail::call_named(spacing.is_tensor() ? "trapezoid.x" : "trapezoid.dx",
                            {y, spacing, dim});
}
/// The same up to each point but the first.
inline Tensor cumulative_trapezoid(const Tensor& y, const Operand& spacing = 1, int64_t dim = -1) {
  return detail::call_named(
      spacing.is_tensor() ? "cumulative_trapezoid.x" : "cumulative_trapezoid.dx",
      {y, spacing, dim});
}

/// How often each integer from 0 on occurs in the vector `x`, or the sum of its `weights`.
inline Tensor bincount(const Tensor& x, const Tensor& weights = {}, const SymInt& minlength = 0) {
  return detail::call_named("bincount", {x, weights, minlength});
}

struct UniqueOptions {
  bool return_inverse = false;
  bool return_counts = false;
  /// Compares whole slices along this dimension, and not elements.
  std::optional<int64_t> dim;
};

/// Those that the options do not ask for may have no elements.
struct UniqueValues {
  Tensor values;
  /// For each element of the input, its position among the values.
  Tensor inverse;
  Tensor counts;
};

/// The distinct elements, in ascending order.
UniqueValues unique(const Tensor& x, const UniqueOptions& options = {});
/// The first of each run of equal elements, in row-major order.
UniqueValues unique_consecutive(const Tensor& x, const UniqueOptions& options = {});

}  // namespace taper

TAPER_API_END
