// A weight given by its direction and its length.

#include "taper/ops/catalog.h"

namespace taper {
using namespace detail;
namespace {

/// `direction`, scaled to the norm `length` in each slice along `dim`, or as a whole for -1.
Tensor weight_norm(const Tensor& direction, const Tensor& length, int64_t dim) {
  Dims others = dim_range(0, direction.dim());
  if (dim != -1 && !others.empty()) others.erase(others.begin() + wrap_dim(dim, direction.dim()));
  const Tensor wide = widen(direction);
  const Tensor norms = others.empty() ? abs(wide) : vector_norm(wide, 2, others, KeepDim::Yes);
  return to(wide * (length / norms), direction.dtype());
}

}  // namespace

void detail::register_weight_norm(Registry& registry) {
  Catalog catalog(registry);
  catalog.add("aten::_weight_norm(Tensor v, Tensor g, int dim=0) -> Tensor", weight_norm);
}

}  // namespace taper
