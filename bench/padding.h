#pragma once

#include <taper/taper.h>

namespace bench {

/// What `chunk_cat` replaces.
inline taper::Tensor pad_then_concatenate(const taper::Tensors& tensors, int64_t chunks) {
  taper::Tensors rows;
  for (const taper::Tensor& x : tensors) {
    taper::Shape widths(2 * x.dim(), 0);
    widths.back() = (chunks - (x.size(0) % chunks)) % chunks;
    rows.push_back((widths.back() == 0 ? x : taper::pad(x, widths)).view({chunks, -1}));
  }
  return taper::cat(rows, 1);
}

}  // namespace bench
