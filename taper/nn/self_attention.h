#pragma once

#include <cstdint>

#include "taper/core/base/export.h"
#include "taper/nn/layers.h"

TAPER_API_BEGIN

namespace taper::nn {

struct SelfAttentionOptions {
  /// Lets each position see only itself and earlier ones.
  bool is_causal = false;
  /// Applied to the attention weights while training.
  double dropout = 0;
  bool bias = true;
  DType dtype = DType::Float32;
};

/// Multi-head attention of a sequence [..., length, width] to itself. It has the parameters and
/// initialization of PyTorch's `MultiheadAttention`, and so loads its state dict.
class SelfAttention : public Layer {
 public:
  SelfAttention(int64_t width, int64_t heads, const SelfAttentionOptions& options = {});

  Tensor operator()(const Tensor& x) const override { return (*this)(x, {}); }
  /// `mask` broadcasts to [..., heads, length, length]. As in `scaled_dot_product_attention`, and
  /// unlike in `MultiheadAttention`, true means that a position is seen.
  Tensor operator()(const Tensor& x, const Tensor& mask) const;

  Attribute in_proj_weight;  // [3 * width, width], for queries, keys and values.
  Attribute in_proj_bias;
  Child<Linear> out_proj;

 private:
  int64_t heads_;
  SelfAttentionOptions options_;
};

}  // namespace taper::nn

TAPER_API_END
