#pragma once

// PyTorch's transformer layers. Sequences and masks are as in MultiheadAttention.

#include <cstdint>
#include <functional>
#include <optional>

#include "taper/core/base/export.h"
#include "taper/nn/containers.h"
#include "taper/nn/multihead_attention.h"

TAPER_API_BEGIN

namespace taper::nn {

struct TransformerOptions {
  int64_t dim_feedforward = 2048;
  double dropout = 0.1;
  /// Any function, or a layer without parameters such as `nn::GELU()`. `relu` if left out.
  std::function<Tensor(const Tensor&)> activation;
  double layer_norm_eps = 1e-5;
  bool batch_first = false;
  /// Normalizes the input of each block, and not the sum after it.
  bool norm_first = false;
  bool bias = true;
  DType dtype = DType::Float32;
};

/// Self-attention and then a feed-forward network, each added to its input.
class TransformerEncoderLayer : public Module {
 public:
  TransformerEncoderLayer(int64_t d_model, int64_t nhead, const TransformerOptions& options = {});

  Tensor operator()(const Tensor& src, const AttentionMasks& masks = {}) const;

  Child<MultiheadAttention> self_attn;
  Child<Linear> linear1;
  Child<Linear> linear2;
  Child<LayerNorm> norm1;
  Child<LayerNorm> norm2;

 private:
  TransformerOptions options_;
};

/// The same, with attention to the encoder's result `memory` in between.
class TransformerDecoderLayer : public Module {
 public:
  TransformerDecoderLayer(int64_t d_model, int64_t nhead, const TransformerOptions& options = {});

  Tensor operator()(const Tensor& tgt, const Tensor& memory, const AttentionMasks& tgt_masks = {},
                    const AttentionMasks& memory_masks = {}) const;

  Child<MultiheadAttention> self_attn;
  Child<MultiheadAttention> multihead_attn;
  Child<Linear> linear1;
  Child<Linear> linear2;
  Child<LayerNorm> norm1;
  Child<LayerNorm> norm2;
  Child<LayerNorm> norm3;

 private:
  TransformerOptions options_;
};

/// Clones of `layer`, which so start with equal weights, and then `norm` if there is one.
class TransformerEncoder : public Module {
 public:
  TransformerEncoder(const TransformerEncoderLayer& layer, int64_t num_layers,
                     std::optional<LayerNorm> norm = {});

  Tensor operator()(const Tensor& src, const AttentionMasks& masks = {}) const;

  Child<ModuleList<TransformerEncoderLayer>> layers;
  /// An Identity if there is none.
  Child<Layer> norm;
};

/// The same for the decoder.
class TransformerDecoder : public Module {
 public:
  TransformerDecoder(const TransformerDecoderLayer& layer, int64_t num_layers,
                     std::optional<LayerNorm> norm = {});

  Tensor operator()(const Tensor& tgt, const Tensor& memory, const AttentionMasks& tgt_masks = {},
                    const AttentionMasks& memory_masks = {}) const;

  Child<ModuleList<TransformerDecoderLayer>> layers;
  Child<Layer> norm;
};

struct TransformerMasks {
  AttentionMasks src;
  AttentionMasks tgt;
  AttentionMasks memory;
};

/// An encoder and a decoder, each ending in a LayerNorm. Every matrix starts by `xavier_uniform_`.
class Transformer : public Module {
 public:
  explicit Transformer(int64_t d_model = 512, int64_t nhead = 8, int64_t num_encoder_layers = 6,
                       int64_t num_decoder_layers = 6, const TransformerOptions& options = {});

  Tensor operator()(const Tensor& src, const Tensor& tgt, const TransformerMasks& masks = {}) const;

  /// The causal mask: minus infinity above the diagonal, and zero elsewhere.
  static Tensor generate_square_subsequent_mask(const SymInt& size, DType dtype = DType::Float32);

  Child<TransformerEncoder> encoder;
  Child<TransformerDecoder> decoder;
};

}  // namespace taper::nn

TAPER_API_END
