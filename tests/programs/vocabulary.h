#pragma once

// What random programs call besides the operators. A printed program compiles with this header.

#include "taper/ops/ops.h"

namespace taper::test {

/// Small multiples of one half, whose sums and products are exact. `special` mixes in NaN, the
/// infinities and negative zero, or an integer type's extremes.
Tensor sample(const Shape& sizes, DType dtype, int64_t seed, bool special = false);

inline Tensor same(const Tensor& x) { return x; }
inline Tensor last_unbound(const Tensor& x, int64_t dim) {
  const Tensors pieces = unbind(x, dim);
  return pieces.empty() ? x : pieces.back();
}
inline const Tensor& require_grad(const Tensor& x) { return x.requires_grad_(); }
inline const Tensor& detach_(const Tensor& x) { return x.detach_(); }
inline Tensor grad_of(const Tensor& x) { return x.grad(); }
const Tensor& clear_grad(const Tensor& x);

const Tensor& run_backward(const Tensors& outputs, const Tensors& tangents, bool retain_graph);

/// Undefined if no output depends on `input`. Keeps the graph.
Tensor gradient(const Tensors& outputs, const Tensors& tangents, const Tensor& input,
                bool create_graph);
/// A row-major copy of that, since a gradient's layout and aliasing are not specified.
Tensor copy_of_gradient(const Tensors& outputs, const Tensors& tangents, const Tensor& input,
                        bool create_graph);

}  // namespace taper::test
