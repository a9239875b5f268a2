#include "taper/distributed/presence.h"

#include "taper/compiler/trace/assume.h"
#include "taper/ops/ops.h"

namespace taper::detail {

Tensor absent_gradient(const SymInt& length, DType dtype) { return full({length}, -0.0, dtype); }

// Adding zero changes no other number than a negative zero.
Tensor present_gradient(const Tensor& grad) { return is_tracing() ? grad + 0.0 : grad; }

void mark_present(const Tensor& joined, const std::vector<int64_t>& starts) {
  if (is_tracing() || starts.empty()) return;
  const Tensor places = tensor(starts).to(joined.device());
  index_copy_(joined, -1, places, index_select(joined, -1, places) + 0.0);
}

Tensor is_present(const Tensor& first) {
  const Tensor value = first.detach().reshape({});
  return (value != 0) | (reciprocal(value) > 0);
}

}  // namespace taper::detail
