#pragma once

// Ordering along a dimension. NaN counts as largest, and equal elements keep their order.

#include "taper/core/base/export.h"
#include "taper/ops/reduction/reduction.h"

TAPER_API_BEGIN

namespace taper {

ValuesAndIndices sort(const Tensor& x, int64_t dim = -1, Order order = Order::Ascending);
Tensor argsort(const Tensor& x, int64_t dim = -1, Order order = Order::Ascending);
/// The first `k` elements that `sort` would give, which by default are the largest.
ValuesAndIndices topk(const Tensor& x, const SymInt& k, int64_t dim = -1,
                      Order order = Order::Descending);

}  // namespace taper

TAPER_API_END
