#include "taper/ops/functions/pointwise.h"

#include "taper/ops/ops.h"

namespace taper {

bool allclose(const Tensor& a, const Tensor& b, double rtol, double atol, bool equal_nan) {
  return all(isclose(a, b, rtol, atol, equal_nan)).item<bool>();
}

bool equal(const Tensor& a, const Tensor& b) {
  return a.sizes() == b.sizes() && all(a == b).item<bool>();
}

}  // namespace taper
