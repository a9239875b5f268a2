#pragma once

#include <optional>

#include "taper/core/base/export.h"
#include "taper/core/tensor/tensor.h"

TAPER_API_BEGIN

namespace taper {

struct AttentionOptions {
  /// Broadcasts to [..., queries, keys]. A bool mask tells which keys a query sees, and a floating
  /// one is added to the scores.
  Tensor attn_mask;
  double dropout_p = 0;
  /// Lets query `i` see the keys up to `i`. Excludes a mask.
  bool is_causal = false;
  /// Multiplies the scores. Defaults to one over the root of the queries' last size.
  std::optional<double> scale;
  /// Lets consecutive query heads, along dimension -3, share a key and value head.
  bool enable_gqa = false;
};

/// `softmax(query @ key^T * scale) @ value`, on [..., queries, features], [..., keys, features] and
/// [..., keys, value features]. A query that sees no key gives zeros.
Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options = {});

}  // namespace taper

TAPER_API_END
