// Further reductions: overloads, those that skip NaN, and norms.

#include "taper/ops/catalog.h"

namespace taper::detail::by_name {
namespace {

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

template <Tensor (*truth)(const Tensor&, const Dims&, KeepDim)>
void add_truth(Catalog& catalog, std::string_view name) {
  catalog.add(fmt::format("aten::{}(Tensor self) -> Tensor", name),
              [](const Tensor& x) { return truth(x, {}, KeepDim::No); });
  catalog.add(fmt::format("aten::{}.dim(Tensor self, int dim, bool keepdim=False) -> Tensor", name),
              [](const Tensor& x, int64_t dim, KeepDim keepdim) { return truth(x, dim, keepdim); });
}

Dims one_or_all(OptionalDim dim) { return dim ? Dims(*dim) : Dims(); }

Tensor nansum(const Tensor& x, const OptionalDims& dims, KeepDim keepdim, OptionalDType dtype) {
  return sum(masked_fill(x, isnan(x), 0), dims.value_or(Dims()), keepdim, dtype);
}

Tensor nanmean(const Tensor& x, const OptionalDims& dims, KeepDim keepdim, OptionalDType dtype) {
  check_floating(x);
  const Tensor input = to(x, dtype.value_or(x.dtype()));
  check_floating(input);
  const Tensor count = sum(~isnan(x), dims.value_or(Dims()), keepdim);
  return to(nansum(widen(input), dims, keepdim, {}) / count, input.dtype());
}

Tensor sum_to_size(const Tensor& x, const Shape& sizes) {
  const int64_t added = x.dim() - std::ssize(sizes);
  if (added < 0) fail<ShapeError>("sizes {} do not broadcast to {}.", sizes, x.sizes());
  Dims dims = dim_range(0, added);
  for (int64_t d = added; d < x.dim(); ++d) {
    const SymBool is_kept = sizes[d - added] == x.size(d);
    if (surely(is_kept)) continue;
    if (surely(sizes[d - added] == 1)) {
      dims.push_back(d);
    } else if (!expect(is_kept)) {
      fail<ShapeError>("sizes {} do not broadcast to {}.", sizes, x.sizes());
    }
  }
  return dims.empty() ? x : view(sum(x, dims, KeepDim::Yes), sizes);
}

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

void add_norms(Catalog& catalog) {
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

}  // namespace

void add_summaries(Catalog& catalog) {
  catalog.add("aten::sum(Tensor self, *, ScalarType? dtype=None) -> Tensor",
              [](const Tensor& x, OptionalDType dtype) { return sum(x, {}, KeepDim::No, dtype); });
  catalog.add("aten::mean(Tensor self, *, ScalarType? dtype=None) -> Tensor",
              [](const Tensor& x, OptionalDType dtype) { return mean(x, {}, KeepDim::No, dtype); });
  catalog.add(
      "aten::nansum(Tensor self, int[1]? dim=None, bool keepdim=False, *, ScalarType? dtype=None) "
      "-> Tensor",
      nansum);
  catalog.add(
      "aten::nanmean(Tensor self, int[1]? dim=None, bool keepdim=False, *, ScalarType? dtype=None) "
      "-> Tensor",
      nanmean);
  catalog.add("aten::sum_to_size(Tensor self, SymInt[] size) -> Tensor", sum_to_size);
  catalog.add("aten::trace(Tensor self) -> Tensor", [](const Tensor& x) {
    check_rank(x, "the input", 2, 2);
    return sum(diagonal(x));
  });
  catalog.add("aten::count_nonzero(Tensor self, int? dim=None) -> Tensor",
              [](const Tensor& x, OptionalDim dim) { return sum(x != 0, one_or_all(dim)); });
  catalog.add("aten::count_nonzero.dim_IntList(Tensor self, int[] dim) -> Tensor",
              [](const Tensor& x, const Dims& dims) { return sum(x != 0, dims); });
  catalog.add(
      "aten::aminmax(Tensor self, *, int? dim=None, bool keepdim=False) "
      "-> (Tensor min, Tensor max)",
      [](const Tensor& x, OptionalDim dim, KeepDim keepdim) {
        return Tensors{amin(x, one_or_all(dim), keepdim), amax(x, one_or_all(dim), keepdim)};
      });
  add_truth<any>(catalog, "any");
  add_truth<all>(catalog, "all");
  add_spread<var>(catalog, "var");
  add_spread<stddev>(catalog, "std");
  add_norms(catalog);
}

}  // namespace taper::detail::by_name
