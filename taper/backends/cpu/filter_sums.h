#pragma once

// The last steps of a weight's gradient, whichever method has formed the sums.

#include "taper/backends/cpu/convolution/indirection_table.h"
#include "taper/backends/cpu/matmul/tiles.h"

namespace taper::detail::cpu {

/// `sums += terms`, in float32 or float64.
void add_to(DType dtype, std::byte* sums, const std::byte* terms, size_t bytes);

/// `sums` are channels by filters at the first tap, and the other taps lie between its rows.
void store_filters(const Tiles& tiles, Matrix sums, const Images& filters, int64_t first_filter,
                   int64_t first_channel);

}  // namespace taper::detail::cpu
