#pragma once

// More products and distances, and the functions of square matrices that `torch` itself has.

#include <cstdint>
#include <optional>

#include "taper/core/base/export.h"
#include "taper/ops/functions/by_name.h"

TAPER_API_BEGIN

namespace taper {

/// Of two vectors.
inline Tensor dot(const Tensor& a, const Tensor& b) { return detail::call_named("dot", {a, b}); }
/// The same with `a` conjugated.
inline Tensor vdot(const Tensor& a, const Tensor& b) { return detail::call_named("vdot", {a, b}); }
/// Of a matrix and a vector.
inline Tensor mv(const Tensor& matrix, const Tensor& vector) {
  return detail::call_named("mv", {matrix, vector});
}
/// The matrix of all products of two vectors' elements.
inline Tensor outer(const Tensor& a, const Tensor& b) {
  return detail::call_named("outer", {a, b});
}
/// Sums products over the last dimension of each.
inline Tensor inner(const Tensor& a, const Tensor& b) {
  return detail::call_named("inner", {a, b});
}
/// Sums products over the pairs of dimensions in `dims_a` and `dims_b`.
inline Tensor tensordot(const Tensor& a, const Tensor& b, const Dims& dims_a, const Dims& dims_b) {
  return detail::call_named("tensordot", {a, b, dims_a, dims_b});
}
/// The same over the last `count` dimensions of `a` and the first of `b`.
Tensor tensordot(const Tensor& a, const Tensor& b, int64_t count = 2);
inline Tensor kron(const Tensor& a, const Tensor& b) { return detail::call_named("kron", {a, b}); }
/// Along `dim`, or else along the first dimension of size 3.
inline Tensor cross(const Tensor& a, const Tensor& b, std::optional<int64_t> dim = {}) {
  return detail::call_named("cross", {a, b, dim});
}

// `beta * x + alpha * product`, where the product is that of `mv`, `outer` or `bmm`, or the sum of
// `bmm` over its batch. A name that ends in `_` overwrites `x`.
inline Tensor addmv(const Tensor& x, const Tensor& matrix, const Tensor& vector,
                    const Scalar& beta = 1, const Scalar& alpha = 1) {
  return detail::call_named("addmv", {x, matrix, vector, beta, alpha});
}
inline const Tensor& addmv_(const Tensor& x, const Tensor& matrix, const Tensor& vector,
                            const Scalar& beta = 1, const Scalar& alpha = 1) {
  return detail::call_named_("addmv_", x, {matrix, vector, beta, alpha});
}
inline Tensor addr(const Tensor& x, const Tensor& a, const Tensor& b, const Scalar& beta = 1,
                   const Scalar& alpha = 1) {
  return detail::call_named("addr", {x, a, b, beta, alpha});
}
inline const Tensor& addr_(const Tensor& x, const Tensor& a, const Tensor& b,
                           const Scalar& beta = 1, const Scalar& alpha = 1) {
  return detail::call_named_("addr_", x, {a, b, beta, alpha});
}
inline Tensor baddbmm(const Tensor& x, const Tensor& a, const Tensor& b, const Scalar& beta = 1,
                      const Scalar& alpha = 1) {
  return detail::call_named("baddbmm", {x, a, b, beta, alpha});
}
inline const Tensor& baddbmm_(const Tensor& x, const Tensor& a, const Tensor& b,
                              const Scalar& beta = 1, const Scalar& alpha = 1) {
  return detail::call_named_("baddbmm_", x, {a, b, beta, alpha});
}
inline Tensor addbmm(const Tensor& x, const Tensor& a, const Tensor& b, const Scalar& beta = 1,
                     const Scalar& alpha = 1) {
  return detail::call_named("addbmm", {x, a, b, beta, alpha});
}
inline const Tensor& addbmm_(const Tensor& x, const Tensor& a, const Tensor& b,
                             const Scalar& beta = 1, const Scalar& alpha = 1) {
  return detail::call_named_("addbmm_", x, {a, b, beta, alpha});
}

// Of the square matrices in the last two dimensions.
inline Tensor det(const Tensor& x) { return detail::call_named("det", {x}); }
inline Tensor logdet(const Tensor& x) { return detail::call_named("logdet", {x}); }
inline Tensor inverse(const Tensor& x) { return detail::call_named("inverse", {x}); }
inline Tensor matrix_power(const Tensor& x, int64_t n) {
  return detail::call_named("matrix_power", {x, n});
}

/// The `p`-norms [..., n, m] between all rows of [..., n, features] and [..., m, features].
inline Tensor cdist(const Tensor& a, const Tensor& b, double p = 2) {
  return detail::call_named("cdist", {a, b, p, {}});
}
/// Those between the rows of one matrix, above the diagonal and in row-major order.
inline Tensor pdist(const Tensor& x, double p = 2) { return detail::call_named("pdist", {x, p}); }
/// The `p`-norm of `a - b + eps` along the last dimension.
inline Tensor pairwise_distance(const Tensor& a, const Tensor& b, double p = 2, double eps = 1e-6,
                                KeepDim keepdim = KeepDim::No) {
  return detail::call_named("pairwise_distance", {a, b, p, eps, keepdim});
}
inline Tensor cosine_similarity(const Tensor& a, const Tensor& b, int64_t dim = 1,
                                double eps = 1e-8) {
  return detail::call_named("cosine_similarity", {a, b, dim, eps});
}

}  // namespace taper

TAPER_API_END
