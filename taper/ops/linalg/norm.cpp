// Norms of vectors and matrices, and condition numbers.

#include <cmath>
#include "taper/ops/catalog.h"
#include "taper/ops/linalg/linalg.h"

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

/// The singular values of the matrices in two dimensions, laid along the first of those.
Tensor spectrum_along(const Tensor& x, const Dims& both, OptionalDType dtype) {
  const Tensor moved = movedim(to(x, dtype.value_or(x.dtype())), std::max(both[0], both[1]), -1);
  const Tensor values = linalg::svdvals(movedim(moved, std::min(both[0], both[1]), -1));
  return unsqueeze(movedim(values, -1, std::min(both[0], both[1])), std::max(both[0], both[1]));
}

Tensor matrix_norm(const Tensor& x, double order, const Dims& dims, KeepDim keepdim,
                   OptionalDType dtype) {
  check_matrix_dims(dims);
  if (std::abs(order) != 1 && std::abs(order) != 2 && !std::isinf(order)) {
    fail<ValueError>("a matrix has no norm of order {}.", order);
  }
  const Dims both = wrap_dims(dims, x.dim());
  const Tensor sizes = std::abs(order) == 2 ? spectrum_along(x, both, dtype)
                                            : norm_of_vectors(x, 1, both[std::isinf(order) ? 1 : 0],
                                                              KeepDim::Yes, dtype);
  if (order > 0 && surely(sizes.numel() == 0)) return sum(sizes, both, keepdim);
  return (order > 0 ? amax : amin)(sizes, both, keepdim);
}

Tensor named_matrix_norm(const Tensor& x, std::string_view order, const Dims& dims, KeepDim keepdim,
                         OptionalDType dtype) {
  check_matrix_dims(dims);
  if (order == "fro") return norm_of_vectors(x, 2, dims, keepdim, dtype);
  if (order != "nuc") fail<ValueError>("a matrix has no norm '{}'.", order);
  const Dims both = wrap_dims(dims, x.dim());
  return sum(spectrum_along(x, both, dtype), both, keepdim);
}

/// The product of the norms of each matrix and its inverse, which is infinite for a singular one.
template <class NumberOrName>
Tensor condition_by_inverse(const Tensor& a, NumberOrName order) {
  const Tensor inverse = linalg::inv_ex(a).result;
  if (surely(a.size(-1) == 0)) return sum(abs(a), {-2, -1});
  const Tensor product = linalg::matrix_norm(a, order) * linalg::matrix_norm(inverse, order);
  return where(isnan(product), infinity, product);
}

Tensor condition_number(const Tensor& a, std::optional<double> given_order) {
  const double order = given_order.value_or(2);
  if (std::abs(order) != 2) return condition_by_inverse(a, order);
  const Tensor values = linalg::svdvals(a);
  if (surely(values.size(-1) == 0)) return sum(values, -1);
  const Tensor largest = select(values, -1, 0);
  const Tensor smallest = select(values, -1, -1);
  return order > 0 ? largest / smallest : smallest / largest;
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
      matrix_norm, {.autocast = CastPolicy::Enter});
  catalog.add(
      "aten::linalg_matrix_norm.str_ord(Tensor self, str ord=\"fro\", int[] dim=[-2, -1], "
      "bool keepdim=False, *, ScalarType? dtype=None) -> Tensor",
      named_matrix_norm, {.autocast = CastPolicy::Enter});
  catalog.add(
      "aten::linalg_norm(Tensor self, Scalar? ord=None, int[1]? dim=None, bool keepdim=False, *, "
      "ScalarType? dtype=None) -> Tensor",
      vector_or_matrix_norm, {.autocast = CastPolicy::Enter});
  catalog.add(
      "aten::linalg_norm.ord_str(Tensor self, str ord, int[1]? dim=None, bool keepdim=False, *, "
      "ScalarType? dtype=None) -> Tensor",
      [](const Tensor& x, std::string_view order, const OptionalDims& dims, KeepDim keepdim,
         OptionalDType dtype) {
        return named_matrix_norm(x, order, dims.value_or(dim_range(0, x.dim())), keepdim, dtype);
      },
      {.autocast = CastPolicy::Enter});
  catalog.add("aten::frobenius_norm.dim(Tensor self, int[1] dim, bool keepdim=False) -> Tensor",
              [](const Tensor& x, const Dims& dims, KeepDim keepdim) {
                return vector_norm(x, 2, dims, keepdim);
              });
  catalog.add("aten::nuclear_norm(Tensor self, bool keepdim=False) -> Tensor",
              [](const Tensor& x, KeepDim keepdim) {
                check_rank(x, "the input", 2, 2);
                return named_matrix_norm(x, "nuc", {0, 1}, keepdim, {});
              },
              {.autocast = CastPolicy::Enter});
  catalog.add("aten::nuclear_norm.dim(Tensor self, int[2] dim, bool keepdim=False) -> Tensor",
              [](const Tensor& x, const Dims& dims, KeepDim keepdim) {
                return named_matrix_norm(x, "nuc", dims, keepdim, {});
              },
              {.autocast = CastPolicy::Enter});
  catalog.add("aten::linalg_cond(Tensor self, Scalar? p=None) -> Tensor", condition_number,
              {.autocast = CastPolicy::Widen});
  catalog.add("aten::linalg_cond.p_str(Tensor self, str p) -> Tensor",
              condition_by_inverse<std::string_view>, {.autocast = CastPolicy::Widen});
  catalog.add("aten::renorm(Tensor self, Scalar p, int dim, Scalar maxnorm) -> Tensor", renorm,
              InPlace::Too);
}

}  // namespace taper
