#pragma once

// What the layers with several heads of attention share.

#include <string_view>

#include "taper/core/base/fail.h"
#include "taper/core/tensor/tensor.h"

namespace taper::detail {

inline void check_heads(std::string_view layer, int64_t width, int64_t heads) {
  if (width <= 0 || heads <= 0 || width % heads != 0) {
    fail<ValueError>("{}: a width of {} does not divide among {} heads", layer, width, heads);
  }
}

/// From [..., length, width] to [..., heads, length, width / heads].
inline Tensor split_heads(const Tensor& x, int64_t heads) {
  return x.unflatten(-1, {heads, x.size(-1) / heads}).transpose(-3, -2);
}

inline Tensor join_heads(const Tensor& x) { return x.transpose(-3, -2).flatten(-2); }

}  // namespace taper::detail
