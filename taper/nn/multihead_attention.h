#pragma once

#include <cstdint>
#include <optional>

#include "taper/core/base/export.h"
#include "taper/nn/layers.h"

TAPER_API_BEGIN

namespace taper::nn {

struct MultiheadAttentionOptions {
  /// Applied to the attention weights while training.
  double dropout = 0;
  bool bias = true;
  /// Appends a learned key and value to each sequence.
  bool add_bias_kv = false;
  /// Appends a key and a value of zeros.
  bool add_zero_attn = false;
  /// The features of the keys and the values, if they are not those of the queries.
  std::optional<int64_t> kdim;
  std::optional<int64_t> vdim;
  /// Takes and gives [batch, length, features].
  bool batch_first = false;
  DType dtype = DType::Float32;
};

/// True in a bool mask hides a key, and a floating mask is added to the scores.
struct AttentionMasks {
  /// [queries, keys], or [batch * heads, queries, keys].
  Tensor attn_mask;
  /// [batch, keys].
  Tensor key_padding_mask;
  /// Lets query `i` see the keys up to `i`. If `attn_mask` is given too, it must say the same.
  bool is_causal = false;
};

/// Which attention weights to return. Without any, attention is faster and takes less memory.
enum class AttentionWeights : uint8_t { None, Averaged, PerHead };

/// Attention of queries to keys and values, each [length, batch, features], where the batch may be
/// left out.
class MultiheadAttention : public Module {
 public:
  struct Result {
    Tensor output;
    /// [batch, queries, keys], or [batch, heads, queries, keys].
    Tensor weights;
  };

  MultiheadAttention(int64_t embed_dim, int64_t num_heads,
                     const MultiheadAttentionOptions& options = {});

  Result operator()(const Tensor& query, const Tensor& key, const Tensor& value,
                    const AttentionMasks& masks = {},
                    AttentionWeights weights = AttentionWeights::Averaged) const;

  /// [3 * embed_dim, embed_dim]. If `kdim` or `vdim` differs, the next three take its place.
  Attribute in_proj_weight;
  Attribute q_proj_weight;
  Attribute k_proj_weight;
  Attribute v_proj_weight;
  Attribute in_proj_bias;
  Attribute bias_k;
  Attribute bias_v;
  Child<Linear> out_proj;

 private:
  /// The queries, keys and values, each as [batch, length, features].
  Tensors project(const Tensors& inputs) const;
  /// Brings an input to that layout.
  Tensor with_batch_first(const Tensor& x) const;

  int64_t heads_;
  MultiheadAttentionOptions options_;
};

}  // namespace taper::nn

TAPER_API_END
