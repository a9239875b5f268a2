// The distinct values of a tensor.

#include "taper/ops/catalog.h"

namespace taper {
using namespace detail;
namespace {

/// The first element of each run of equal ones, each element's run, and the runs' lengths.
Tensors runs_of(const Tensor& vector) {
  const Tensor differs = slice(vector, 0, 1) != slice(vector, 0, 0, -1);
  const Tensor starts_run = narrow(pad(differs, {1, 0}, true), 0, 0, vector.size(0));
  const Tensor starts = squeeze(nonzero(starts_run), 1);
  const Tensor ends = slice(pad(starts, {0, 1}, vector.size(0)), 0, 1);
  return {index_select(vector, 0, starts), cumsum(starts_run, 0) - 1, ends - starts};
}

Tensors unique_results(const Tensors& runs, const Shape& sizes, bool has_inverse, bool has_counts) {
  return {runs[0], has_inverse ? view(runs[1], sizes) : zeros({0}, DType::Int64),
          has_counts ? runs[2] : zeros({0}, DType::Int64)};
}

Tensors unique_sorted(const Tensor& x, bool /*sorted*/, bool has_inverse, bool has_counts) {
  const auto [values, origins] = sort(flatten(x));
  Tensors runs = runs_of(values);
  runs[1] = scatter(zeros_like(origins), 0, origins, runs[1]);
  return unique_results(runs, x.sizes(), has_inverse, has_counts);
}

Tensors unique_consecutive(const Tensor& x, bool has_inverse, bool has_counts, OptionalDim dim) {
  if (dim && x.dim() != 1) fail<ValueError>("comparing whole slices along dim is unsupported.");
  return unique_results(runs_of(flatten(x)), x.sizes(), has_inverse, has_counts);
}

}  // namespace

void detail::register_unique(Registry& registry) {
  Catalog catalog(registry);
  catalog.add(
      "aten::_unique2(Tensor self, bool sorted=True, bool return_inverse=False, "
      "bool return_counts=False) -> (Tensor, Tensor, Tensor)",
      unique_sorted);
  catalog.add(
      "aten::unique_consecutive(Tensor self, bool return_inverse=False, bool return_counts=False, "
      "int? dim=None) -> (Tensor, Tensor, Tensor)",
      unique_consecutive);
}

}  // namespace taper
