#pragma once

// The primitives behind sorting, searching and selection by a mask, for back ends that have
// routines for them. The others run their host code.

#include "taper/core/tensor/operator.h"

namespace taper::detail {

/// `prims::sort_order(rows, count, descending)` gives the positions of the first `count` elements
/// of each row after a stable sort, in which NaN is largest.
const Operator& sort_order_operator();

/// `prims::search(sorted, values, right)`, as `insertion_points`.
const Operator& search_operator();

/// `prims::find_true(mask, count)` gives the first `count` indices at which a row-major mask holds,
/// as the rows of a column-major matrix.
const Operator& find_true_operator();

}  // namespace taper::detail
