// Distances and angles between vectors.

#include "taper/ops/catalog.h"
#include "taper/ops/pointwise/pointwise.h"
#include "taper/ops/reduction/search.h"

namespace taper {
using namespace detail;
namespace {

/// The norms of the differences, rounded once.
Tensor distances(const Tensor& a, const Tensor& b, double order, const Dims& dims) {
  const DType dtype = Operands(a, b).common_dtype(Domain::Floats);
  return to(vector_norm(widen_to(a, dtype) - b, order, dims), dtype);
}

/// Rows without elements have no largest one, but their distance is zero in any norm.
double order_for(const Tensor& rows, double order) {
  return order == infinity && surely(rows.size(-1) == 0) ? 1 : order;
}

Tensor cdist(const Tensor& a, const Tensor& b, double order, OptionalDim /*compute_mode*/) {
  check_rank(a, "x1", 2);
  check_rank(b, "x2", 2);
  if (!(order >= 0)) fail<ValueError>("p is {}, but must not be negative.", order);
  if (!expect(a.size(-1) == b.size(-1))) {
    fail<ShapeError>("{} and {} must have equally many columns.", a.sizes(), b.sizes());
  }
  return distances(unsqueeze(a, -2), unsqueeze(b, -3), order_for(a, order), -1);
}

Tensor pdist(const Tensor& x, double order) {
  check_rank(x, "the input", 2, 2);
  const SymInt rows = x.size(0);
  const Tensor pairs = arange(rows * (rows - 1) / 2);
  const Tensor row = arange(rows);
  const Tensor starts = floor_divide(row * ((2 * rows) - 1 - row), 2);
  const Tensor first = insertion_points(starts, pairs, true) - 1;
  const Tensor second = pairs - index_select(starts, 0, first) + first + 1;
  return distances(index_select(x, 0, first), index_select(x, 0, second), order_for(x, order), -1);
}

Tensor pairwise_distance(const Tensor& a, const Tensor& b, double order, double eps,
                         KeepDim keepdim) {
  const DType dtype = Operands(a, b).common_dtype(Domain::ToFloats);
  return vector_norm(to(a, dtype) - b + eps, order, -1, keepdim);
}

Tensor cosine_similarity(const Tensor& a, const Tensor& b, int64_t dim, double eps) {
  const DType dtype = Operands(a, b).common_dtype(Domain::Floats);
  Tensors units = broadcast_tensors({to(a, dtype), to(b, dtype)});
  for (Tensor& x : units) {
    const Tensor norm = vector_norm(x, 2, dim, KeepDim::Yes);
    x = x / (norm + detach(relu(eps - norm)));  // The lower limit leaves the gradient alone.
  }
  return sum(units[0] * units[1], dim);
}

}  // namespace

void detail::register_distance(Registry& registry) {
  Catalog catalog(registry);
  catalog.add("aten::dist(Tensor self, Tensor other, Scalar p=2) -> Tensor",
              [](const Tensor& a, const Tensor& b, double p) { return vector_norm(a - b, p); });
  catalog.add("aten::cdist(Tensor x1, Tensor x2, float p=2., int? compute_mode=None) -> Tensor",
              cdist, {.autocast = CastPolicy::Widen});
  catalog.add("aten::pdist(Tensor self, float p=2.) -> Tensor", pdist);
  catalog.add(
      "aten::pairwise_distance(Tensor x1, Tensor x2, float p=2., float eps=1e-06, "
      "bool keepdim=False) -> Tensor",
      pairwise_distance);
  catalog.add("aten::cosine_similarity(Tensor x1, Tensor x2, int dim=1, float eps=1e-08) -> Tensor",
              cosine_similarity);
}

}  // namespace taper
