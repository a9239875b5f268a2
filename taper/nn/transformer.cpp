#include "taper/nn/transformer.h"

#include <limits>

#include "taper/core/base/fail.h"
#include "taper/nn/clone.h"
#include "taper/nn/init.h"
#include "taper/nn/thin_layers.h"

namespace taper::nn {
namespace {

MultiheadAttention attention_for(int64_t width, int64_t heads, const TransformerOptions& options) {
  return {width,
          heads,
          {.dropout = options.dropout,
           .bias = options.bias,
           .batch_first = options.batch_first,
           .dtype = options.dtype}};
}

Linear linear_for(int64_t in_features, int64_t out_features, const TransformerOptions& options) {
  return {in_features, out_features, {.bias = options.bias, .dtype = options.dtype}};
}

LayerNorm norm_for(int64_t width, const TransformerOptions& options) {
  return LayerNorm(width,
                   {.eps = options.layer_norm_eps, .bias = options.bias, .dtype = options.dtype});
}

/// The blocks of a layer. Each adds its result to `x`, with `norm` before or after.
class ResidualBlocks {
 public:
  ResidualBlocks(const Module& layer, const TransformerOptions& options)
      : options_(options),
        dropout_p_(options.dropout > 0 && layer.is_training() ? options.dropout : 0) {}

  /// Attention to `memory`, or to the block's own input if that is null.
  Tensor attend(const Tensor& x, const Child<LayerNorm>& norm,
                const Child<MultiheadAttention>& attention, const Tensor* memory,
                const AttentionMasks& masks) const {
    return around(x, norm, [&](const Tensor& input) {
      const Tensor& source = memory != nullptr ? *memory : input;
      return attention(input, source, source, masks, AttentionWeights::None).output;
    });
  }

  Tensor feed_forward(const Tensor& x, const Child<LayerNorm>& norm, const Child<Linear>& up,
                      const Child<Linear>& down) const {
    return around(x, norm, [&](const Tensor& input) {
      const Tensor hidden = up(input);
      return down(
          dropout(options_.activation ? options_.activation(hidden) : relu(hidden), dropout_p_));
    });
  }

 private:
  template <class Block>
  Tensor around(const Tensor& x, const Child<LayerNorm>& norm, const Block& block) const {
    if (options_.norm_first) return x + dropout(block(norm(x)), dropout_p_);
    return norm(x + dropout(block(x), dropout_p_));
  }

  const TransformerOptions& options_;
  double dropout_p_;
};

template <class M>
ModuleList<M> clones_of(const M& layer, int64_t count) {
  if (count < 0) detail::fail<ValueError>("a transformer cannot have {} layers", count);
  ModuleList<M> layers;
  for (int64_t i = 0; i < count; ++i) layers.append(nn::clone(layer));
  return layers;
}

Child<Layer> add_final_norm(Module& owner, std::optional<LayerNorm> norm) {
  if (norm) return owner.register_module("norm", std::move(*norm));
  return owner.register_module("norm", Identity());
}

}  // namespace

TransformerEncoderLayer::TransformerEncoderLayer(int64_t d_model, int64_t nhead,
                                                 const TransformerOptions& options)
    : self_attn(register_module("self_attn", attention_for(d_model, nhead, options))),
      linear1(register_module("linear1", linear_for(d_model, options.dim_feedforward, options))),
      linear2(register_module("linear2", linear_for(options.dim_feedforward, d_model, options))),
      norm1(register_module("norm1", norm_for(d_model, options))),
      norm2(register_module("norm2", norm_for(d_model, options))),
      options_(options) {}

Tensor TransformerEncoderLayer::operator()(const Tensor& src, const AttentionMasks& masks) const {
  const ResidualBlocks blocks(*this, options_);
  return blocks.feed_forward(blocks.attend(src, norm1, self_attn, nullptr, masks), norm2, linear1,
                             linear2);
}

TransformerDecoderLayer::TransformerDecoderLayer(int64_t d_model, int64_t nhead,
                                                 const TransformerOptions& options)
    : self_attn(register_module("self_attn", attention_for(d_model, nhead, options))),
      multihead_attn(register_module("multihead_attn", attention_for(d_model, nhead, options))),
      linear1(register_module("linear1", linear_for(d_model, options.dim_feedforward, options))),
      linear2(register_module("linear2", linear_for(options.dim_feedforward, d_model, options))),
      norm1(register_module("norm1", norm_for(d_model, options))),
      norm2(register_module("norm2", norm_for(d_model, options))),
      norm3(register_module("norm3", norm_for(d_model, options))),
      options_(options) {}

Tensor TransformerDecoderLayer::operator()(const Tensor& tgt, const Tensor& memory,
                                           const AttentionMasks& tgt_masks,
                                           const AttentionMasks& memory_masks) const {
  const ResidualBlocks blocks(*this, options_);
  const Tensor x = blocks.attend(tgt, norm1, self_attn, nullptr, tgt_masks);
  return blocks.feed_forward(blocks.attend(x, norm2, multihead_attn, &memory, memory_masks), norm3,
                             linear1, linear2);
}

TransformerEncoder::TransformerEncoder(const TransformerEncoderLayer& layer, int64_t num_layers,
                                       std::optional<LayerNorm> norm)
    : layers(register_module("layers", clones_of(layer, num_layers))),
      norm(add_final_norm(*this, std::move(norm))) {}

Tensor TransformerEncoder::operator()(const Tensor& src, const AttentionMasks& masks) const {
  Tensor x = src;
  for (const auto& layer : *layers) x = layer(x, masks);
  return norm(x);
}

TransformerDecoder::TransformerDecoder(const TransformerDecoderLayer& layer, int64_t num_layers,
                                       std::optional<LayerNorm> norm)
    : layers(register_module("layers", clones_of(layer, num_layers))),
      norm(add_final_norm(*this, std::move(norm))) {}

Tensor TransformerDecoder::operator()(const Tensor& tgt, const Tensor& memory,
                                      const AttentionMasks& tgt_masks,
                                      const AttentionMasks& memory_masks) const {
  Tensor x = tgt;
  for (const auto& layer : *layers) x = layer(x, memory, tgt_masks, memory_masks);
  return norm(x);
}

Transformer::Transformer(int64_t d_model, int64_t nhead, int64_t num_encoder_layers,
                         int64_t num_decoder_layers, const TransformerOptions& options)
    : encoder(register_module("encoder",
                              TransformerEncoder({d_model, nhead, options}, num_encoder_layers,
                                                 norm_for(d_model, options)))),
      decoder(register_module("decoder",
                              TransformerDecoder({d_model, nhead, options}, num_decoder_layers,
                                                 norm_for(d_model, options)))) {
  for (const Tensor& parameter : parameters()) {
    if (parameter.dim() > 1) init::xavier_uniform_(parameter);
  }
}

Tensor Transformer::operator()(const Tensor& src, const Tensor& tgt,
                               const TransformerMasks& masks) const {
  return decoder(tgt, encoder(src, masks.src), masks.tgt, masks.memory);
}

Tensor Transformer::generate_square_subsequent_mask(const SymInt& size, DType dtype) {
  return full({size, size}, -std::numeric_limits<double>::infinity(), dtype).triu(1);
}

}  // namespace taper::nn
