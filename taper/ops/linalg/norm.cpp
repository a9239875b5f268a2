// Norms of vectors and matrices, made of `vector_norm`.

#include <cmath>
#include "taper/ops/catalog.h"

namespace taper {
using namespace detail;
namespace {

Tensor norm_of_vectors(const Tensor& x, const OptionalScalar& order, const Dims& dims,
                       KeepDim keepdim, OptionalDType dtype) {
  return vector_norm(to(x, dtype.value_or(x.dtype())), order.value_or(2), dims, keepdim);
}

void check_matrix_dims(const Dims& dims) {
  if (dims.size() != 2) fail<ValueError>("a matrix norm takes two dimensions, not {}.", dims);
}

Tensor matrix_norm(const Tensor& x, double order, const Dims& dims, KeepDim keepdim,
                   OptionalDType dtype) {
  check_matrix_dims(dims);
  if (std::abs(order) == 2) fail<ValueError>("norms of singular values are unsupported.");
  if (std::abs(order) != 1 && !std::isinf(order)) {
    fail<ValueError>("a matrix has no norm of order {}.", order);
  }
  const Dims both = wrap_dims(dims, x.dim());
  const Tensor sums = norm_of_vectors(x, 1, both[std::isinf(order) ? 1 : 0], KeepDim::Yes, dtype);
  if (order > 0 && surely(sums.numel() == 0)) return sum(sums, both, keepdim);
  return (order > 0 ? amax : amin)(sums, both, keepdim);
}

Tensor named_matrix_norm(const Tensor& x, std::string_view order, const Dims& dims, KeepDim keepdim,
                         OptionalDType dtype) {
  check_matrix_dims(dims);
  if (order != "fro") fail<ValueError>("the norm '{}' is unsupported.", order);
  return norm_of_vectors(x, 2, dims, keepdim, dtype);
}

Tensor vector_or_matrix_norm(const Tensor& x, std::optional<double> order,
                             const OptionalDims& listed, KeepDim keepdim, OptionalDType dtype) {
  const Dims dims = listed.value_or(dim_range(0, x.dim()));
  if (order && dims.size() != 1) return matrix_norm(x, *order, dims, keepdim, dtype);
  return norm_of_vectors(x, order.value_or(2), dims, keepdim, dtype);
}

/// Scales each slice along `dim` down to a norm of at most `limit`.
Tensor renorm(const Tensor& x, double order, int64_t dim, const Scalar& limit) {
  check_rank(x, "the input", 2);
  if (!(order > 0)) fail<ValueError>("the order is {}, but must be positive.", order);
  Dims others = dim_range(0, x.dim());
  others.erase(others.begin() + wrap_dim(dim, x.dim()));
  const Tensor norms = vector_norm(widen(x), order, others, KeepDim::Yes);
  return to(x * where(norms > limit, limit / (norms + 1e-7), 1), x.dtype());
}

}  // namespace

void detail::register_norm(Registry& registry) {
  Catalog catalog(registry);
  catalog.add("aten::norm.Scalar(Tensor self, Scalar p=2) -> Tensor",
              [](const Tensor& x, const Scalar& order) { return vector_norm(x, order); });
  catalog.add("aten::norm.ScalarOpt_dtype(Tensor self, Scalar? p, *, ScalarType dtype) -> Tensor",
              [](const Tensor& x, const OptionalScalar& order, DType dtype) {
                return norm_of_vectors(x, order, {}, KeepDim::No, dtype);
              });
  catalog.add(
      "aten::norm.ScalarOpt_dim(Tensor self, Scalar? p, int[1] dim, bool keepdim=False) -> Tensor",
      [](const Tensor& x, const OptionalScalar& order, const Dims& dims, KeepDim keepdim) {
        return norm_of_vectors(x, order, dims, keepdim, {});
      });
  catalog.add(
      "aten::norm.ScalarOpt_dim_dtype(Tensor self, Scalar? p, int[1] dim, bool keepdim, *, "
      "ScalarType dtype) -> Tensor",
      norm_of_vectors);
  catalog.add(
      "aten::linalg_matrix_norm(Tensor self, Scalar ord, int[] dim=[-2, -1], bool keepdim=False, "
      "*, ScalarType? dtype=None) -> Tensor",
      matrix_norm);
  catalog.add(
      "aten::linalg_matrix_norm.str_ord(Tensor self, str ord=\"fro\", int[] dim=[-2, -1], "
      "bool keepdim=False, *, ScalarType? dtype=None) -> Tensor",
      named_matrix_norm);
  catalog.add(
      "aten::linalg_norm(Tensor self, Scalar? ord=None, int[1]? dim=None, bool keepdim=False, *, "
      "ScalarType? dtype=None) -> Tensor",
      vector_or_matrix_norm);
  catalog.add(
      "aten::linalg_norm.ord_str(Tensor self, str ord, int[1]? dim=None, bool keepdim=False, *, "
      "ScalarType? dtype=None) -> Tensor",
      [](const Tensor& x, std::string_view order, const OptionalDims& dims, KeepDim keepdim,
         OptionalDType dtype) {
        return named_matrix_norm(x, order, dims.value_or(dim_range(0, x.dim())), keepdim, dtype);
      });
  catalog.add("aten::renorm(Tensor self, Scalar p, int dim, Scalar maxnorm) -> Tensor", renorm,
              InPlace::Too);
}

}  // namespace taper
