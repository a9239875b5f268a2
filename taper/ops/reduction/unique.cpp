// The distinct values of a tensor.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "taper/ops/catalog.h"
#include "taper/ops/preconditions.h"

namespace taper {
using namespace detail;
namespace {

/// The positions of a matrix's rows in lexicographic order, in which NaN is largest.
struct RowOrder {
  static constexpr std::string_view schema = "prims::row_order(Tensor rows) -> Tensor";
  static constexpr Form form = Form::Host;
  static constexpr bool differentiable = false;

  static TensorTypes infer(const Tensor& rows) {
    need(rows.dim() == 2, "a matrix");
    return {contiguous_type(DType::Int64, {rows.size(0)})};
  }

  template <class T>
  static void fill(int64_t* order, const Tensor& rows) {
    const std::vector<T> values = rows.to_vector<T>();
    const int64_t width = rows.size(1).value();
    int64_t* const end = order + rows.size(0).value();
    std::iota(order, end, 0);
    std::stable_sort(order, end, [&](int64_t i, int64_t j) {
      const T* first = values.data() + (i * width);
      const T* second = values.data() + (j * width);
      return std::lexicographical_compare(
          first, first + width, second, second + width,
          [](T a, T b) { return a < b || (std::isnan(b) && !std::isnan(a)); });
    });
  }

  static void run(const Results& results, const Tensor& rows) {
    (is_floating(rows.dtype()) ? fill<double> : fill<int64_t>)(results[0].data_ptr<int64_t>(),
                                                               rows);
  }
};

/// The first slice of each run of equal ones along dimension 0, each slice's run, and the runs'
/// lengths.
Tensors runs_of(const Tensor& x) {
  Tensor differs = slice(x, 0, 1) != slice(x, 0, 0, -1);
  if (x.dim() > 1) differs = any(differs, dim_range(1, x.dim()));
  const Tensor starts_run = narrow(pad(differs, {1, 0}, true), 0, 0, x.size(0));
  const Tensor starts = squeeze(nonzero(starts_run), 1);
  const Tensor ends = slice(pad(starts, {0, 1}, x.size(0)), 0, 1);
  return {index_select(x, 0, starts), cumsum(starts_run, 0) - 1, ends - starts};
}

/// As in PyTorch, these give all three results whatever is asked for.
Tensors runs_along(const Tensor& x, int64_t dim, bool /*has_inverse*/, bool /*has_counts*/) {
  check_rank(x, "the input", 1);
  Tensors runs = runs_of(movedim(x, dim, 0));
  runs[0] = movedim(runs[0], 0, dim);
  return runs;
}

Tensors unique_along(const Tensor& x, int64_t dim, bool /*sorted*/, bool has_inverse,
                     bool has_counts) {
  check_rank(x, "the input", 1);
  const Tensor origins =
      call<RowOrder>(flatten(unsqueeze(movedim(detach(x), dim, 0), -1), 1)).front();
  Tensors runs = runs_along(index_select(x, dim, origins), dim, has_inverse, has_counts);
  runs[1] = scatter(zeros_like(origins), 0, origins, runs[1]);
  return runs;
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
  if (dim && x.dim() != 1) return runs_along(x, *dim, has_inverse, has_counts);
  return unique_results(runs_of(flatten(x)), x.sizes(), has_inverse, has_counts);
}

}  // namespace

void detail::register_unique(Registry& registry) {
  registry.add<RowOrder>();

  Catalog catalog(registry);
  catalog.add(
      "aten::unique_dim(Tensor self, int dim, bool sorted=True, bool return_inverse=False, "
      "bool return_counts=False) -> (Tensor, Tensor, Tensor)",
      unique_along);
  catalog.add(
      "aten::unique_dim_consecutive(Tensor self, int dim, bool return_inverse=False, "
      "bool return_counts=False) -> (Tensor, Tensor, Tensor)",
      runs_along);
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
