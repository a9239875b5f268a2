#include "examples/gpt/model.h"

namespace gpt {

Block::Block(int64_t width, int64_t heads)
    : heads_(heads),
      attn_norm_(register_module("attn_norm", nn::LayerNorm(width))),
      qkv_(register_module("qkv", nn::Linear(width, 3 * width))),
      proj_(register_module("proj", nn::Linear(width, width))),
      mlp_norm_(register_module("mlp_norm", nn::LayerNorm(width))),
      up_(register_module("up", nn::Linear(width, 4 * width))),
      down_(register_module("down", nn::Linear(4 * width, width))) {}

Tensor Block::attend(const Tensor& x) const {
  taper::Tensors qkv = qkv_(x).chunk(3, -1);
  for (Tensor& part : qkv) part = taper::unflatten(part, -1, {heads_, -1}).transpose(1, 2);
  const Tensor attended =
      taper::scaled_dot_product_attention(qkv[0], qkv[1], qkv[2], {.is_causal = true});
  return proj_(attended.transpose(1, 2).flatten(2));
}

Tensor Block::operator()(const Tensor& x) const {
  const Tensor h = x + attend(attn_norm_(x));
  return h + down_(taper::gelu(up_(mlp_norm_(h)), taper::GeluApproximation::Tanh));
}

Gpt::Gpt(int64_t layers, int64_t width, int64_t heads)
    : embed_(register_module("embed", nn::Embedding(vocabulary, width))),
      position_(register_module("position", nn::Embedding(context, width))),
      blocks_(register_module("blocks", nn::Sequential())),
      norm_(register_module("norm", nn::LayerNorm(width))),
      head_(register_module("head", nn::Linear(width, vocabulary, {.bias = false}))) {
  for (int64_t layer = 0; layer < layers; ++layer) blocks_->append(Block(width, heads));
  head_->weight = embed_->weight;

  const taper::NoGrad no_grad;
  taper::normal_(embed_->weight, 0, 0.02);
  taper::normal_(position_->weight, 0, 0.02);
}

Tensor Gpt::operator()(const Tensor& tokens) const {
  const Tensor x = embed_(tokens) + position_(taper::arange(tokens.size(1)));
  return head_(norm_(blocks_(x)));
}

Tensor Gpt::loss(const Tensor& tokens, const Tensor& targets) const {
  return taper::cross_entropy((*this)(tokens).flatten(0, 1), targets.flatten());
}

}  // namespace gpt
