#include "examples/gpt/model.h"

namespace gpt {

Block::Block(int64_t width, int64_t heads)
    : width_(width),
      heads_(heads),
      attn_norm_(register_module("attn_norm", nn::LayerNorm(width))),
      qkv_(register_module("qkv", nn::Linear(width, 3 * width))),
      proj_(register_module("proj", nn::Linear(width, width))),
      mlp_norm_(register_module("mlp_norm", nn::LayerNorm(width))),
      up_(register_module("up", nn::Linear(width, 4 * width))),
      down_(register_module("down", nn::Linear(4 * width, width))) {}

taper::Tensors Block::queries_keys_values(const Tensor& x) const {
  taper::Tensors qkv = qkv_(attn_norm_(x)).chunk(3, -1);
  for (Tensor& part : qkv) part = taper::unflatten(part, -1, {heads_, -1}).transpose(1, 2);
  return qkv;
}

Tensor Block::finish(const Tensor& x, const Tensor& attended) const {
  const Tensor h = x + proj_(attended.transpose(1, 2).flatten(2));
  return h + down_(taper::gelu(up_(mlp_norm_(h)), taper::GeluApproximation::Tanh));
}

Tensor Block::operator()(const Tensor& x) const {
  const taper::Tensors qkv = queries_keys_values(x);
  return finish(x,
                taper::scaled_dot_product_attention(qkv[0], qkv[1], qkv[2], {.is_causal = true}));
}

Tensor Block::operator()(const Tensor& x, const SymInt& start, const KeyValues& cache) const {
  const taper::Tensors qkv = queries_keys_values(x);
  const SymInt end = start + x.size(1);
  const auto extend = [&](const Tensor& stored, const Tensor& added) {
    stored.narrow(2, start, x.size(1)).copy_(added);
    return stored.narrow(2, 0, end);
  };
  const Tensor keys = extend(cache.keys, qkv[1]);
  const Tensor values = extend(cache.values, qkv[2]);
  const Tensor sees = taper::arange(end) <= taper::arange(start, end).unsqueeze(1);
  return finish(x, taper::scaled_dot_product_attention(qkv[0], keys, values, {.attn_mask = sees}));
}

KeyValues Block::empty_cache(int64_t batch) const {
  const taper::Shape sizes = {batch, heads_, context, width_ / heads_};
  return {taper::zeros(sizes), taper::zeros(sizes)};
}

Gpt::Gpt(int64_t layers, int64_t width, int64_t heads)
    : embed_(register_module("embed", nn::Embedding(vocabulary, width))),
      position_(register_module("position", nn::Embedding(context, width))),
      blocks_(register_module("blocks", nn::ModuleList<Block>())),
      norm_(register_module("norm", nn::LayerNorm(width))),
      head_(register_module("head", nn::Linear(width, vocabulary, {.bias = false}))) {
  for (int64_t layer = 0; layer < layers; ++layer) blocks_->append(Block(width, heads));
  head_->weight = embed_->weight;

  const taper::NoGrad no_grad;
  taper::normal_(embed_->weight, 0, 0.02);
  taper::normal_(position_->weight, 0, 0.02);
}

Tensor Gpt::embed(const Tensor& tokens, const SymInt& start) const {
  const taper::DefaultDevice device(tokens.device());
  return embed_(tokens) + position_(taper::arange(start, start + tokens.size(1)));
}

Tensor Gpt::operator()(const Tensor& tokens) const {
  Tensor x = embed(tokens, 0);
  for (const auto& block : *blocks_) x = block(x);
  return head_(norm_(x));
}

Tensor Gpt::operator()(const Tensor& tokens, const SymInt& start, const Cache& cache) const {
  Tensor x = embed(tokens, start);
  for (size_t i = 0; i < blocks_->size(); ++i) x = (*blocks_)[i](x, start, cache.at(i));
  return head_(norm_(x));
}

Cache Gpt::empty_cache(int64_t batch) const {
  Cache cache;
  for (const auto& block : *blocks_) cache.push_back(block->empty_cache(batch));
  return cache;
}

Tensor Gpt::loss(const Tensor& tokens, const Tensor& targets) const {
  return taper::cross_entropy((*this)(tokens).flatten(0, 1), targets.flatten());
}

}  // namespace gpt
