#pragma once

// What random programs call besides the operators. A printed program compiles with this header.

#include "taper/ops/ops.h"
#include "tests/support/threads.h"

namespace taper::test {

/// Small multiples of one half, whose sums and products are exact. `special` mixes in NaN, the
/// infinities and negative zero, or an integer type's extremes.
Tensor sample(const Shape& sizes, DType dtype, int64_t seed, bool special = false);

/// Whether this thread's samples are Pairs, whose second tensors are twice their first.
bool& samples_are_pairs();

inline Tensor same(const Tensor& x) { return x; }
inline Tensor last_unbound(const Tensor& x, int64_t dim) {
  const Tensors pieces = unbind(x, dim);
  return pieces.empty() ? x : pieces.back();
}
inline const Tensor& require_grad(const Tensor& x) { return x.requires_grad_(); }
inline const Tensor& detach_(const Tensor& x) { return x.detach_(); }
inline Tensor grad_of(const Tensor& x) { return x.grad(); }
const Tensor& clear_grad(const Tensor& x);

/// A `cond`. Both branches use both operands, or a traced `grad` would give zeros in place of none.
Tensor product_or_masked_product(const Tensor& predicate, const Tensor& a, const Tensor& b);
/// A `while_loop` that runs once for each positive element of `counted`, up to three times.
Tensor add_repeatedly(const Tensor& counted, const Tensor& start, const Tensor& step);
const Tensor& square_where_(const Tensor& x, const Tensor& mask);
inline Tensor select_at(const Tensor& x, int64_t dim, const Tensor& position) {
  return select(x, dim, item(position).to_int());
}

// Custom Functions whose gradient is twice the true one.
Tensor custom_view(const Tensor& x);
const Tensor& custom_negate_(const Tensor& x);
/// A product with dropout and a write inside, computed again by the backward pass.
Tensor checkpointed_product(const Tensor& a, const Tensor& b);

const Tensor& run_backward(const Tensors& outputs, const Tensors& tangents, bool retain_graph);

/// Undefined if no output depends on `input`. Keeps the graph.
Tensor gradient(const Tensors& outputs, const Tensors& tangents, const Tensor& input,
                bool create_graph);
/// A row-major copy of that, since a gradient's layout and aliasing are not specified.
Tensor copy_of_gradient(const Tensors& outputs, const Tensors& tangents, const Tensor& input,
                        bool create_graph);

}  // namespace taper::test
