#pragma once

// A small GPT that predicts the next byte of a text.

#include <taper/taper.h>

#include <cstdint>

namespace gpt {

using taper::Tensor;
namespace nn = taper::nn;

inline constexpr int64_t vocabulary = 256;
/// How many bytes the model sees at once.
inline constexpr int64_t context = 128;
/// The sequences of one training step.
inline constexpr int64_t batch_size = 8;

/// Causal self-attention, then an MLP. Each normalizes its input and adds its result to it.
class Block : public nn::Layer {
 public:
  Block(int64_t width, int64_t heads);

  Tensor operator()(const Tensor& x) const override;

 private:
  Tensor attend(const Tensor& x) const;

  int64_t heads_;
  nn::Child<nn::LayerNorm> attn_norm_;
  nn::Child<nn::Linear> qkv_;
  nn::Child<nn::Linear> proj_;
  nn::Child<nn::LayerNorm> mlp_norm_;
  nn::Child<nn::Linear> up_;
  nn::Child<nn::Linear> down_;
};

class Gpt : public nn::Module {
 public:
  explicit Gpt(int64_t layers = 4, int64_t width = 256, int64_t heads = 4);

  /// From int64 bytes [batch, length] to logits [batch, length, vocabulary] of each next byte.
  Tensor operator()(const Tensor& tokens) const;

  /// The mean cross entropy, in nats per byte.
  Tensor loss(const Tensor& tokens, const Tensor& targets) const;

 private:
  nn::Child<nn::Embedding> embed_;
  nn::Child<nn::Embedding> position_;
  nn::Child<nn::Sequential> blocks_;
  nn::Child<nn::LayerNorm> norm_;
  nn::Child<nn::Linear> head_;
};

}  // namespace gpt
