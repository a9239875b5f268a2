#include "taper/ops/functions/products.h"

#include "taper/ops/support.h"

namespace taper {

Tensor tensordot(const Tensor& a, const Tensor& b, int64_t count) {
  if (count < 0 || count > a.dim() || count > b.dim()) {
    detail::fail<ShapeError>("tensordot: cannot sum over {} dimensions of {} and {}.", count,
                             a.sizes(), b.sizes());
  }
  return tensordot(a, b, detail::dim_range(a.dim() - count, a.dim()), detail::dim_range(0, count));
}

}  // namespace taper
