#pragma once

// A small GPT that predicts the next byte of a text.

#include <taper/taper.h>

#include <cstdint>
#include <vector>

namespace gpt {

using taper::SymInt;
using taper::Tensor;
namespace nn = taper::nn;

inline constexpr int64_t vocabulary = 256;
/// How many bytes the model sees at once.
inline constexpr int64_t context = 128;
/// The sequences of one training step.
inline constexpr int64_t batch_size = 8;

/// What one block keeps of the bytes that it has seen. Each is [batch, heads, context, head width].
struct KeyValues {
  Tensor keys;
  Tensor values;
};
/// One entry for each block.
using Cache = std::vector<KeyValues>;

/// Causal self-attention, then an MLP. Each normalizes its input and adds its result to it.
class Block : public nn::Module {
 public:
  Block(int64_t width, int64_t heads);

  Tensor operator()(const Tensor& x) const;
  /// The same for positions from `start` on. It reads the earlier ones from `cache`, and adds
  /// these.
  Tensor operator()(const Tensor& x, const SymInt& start, const KeyValues& cache) const;

  KeyValues empty_cache(int64_t batch) const;

 private:
  /// Each is [batch, heads, length, head width].
  taper::Tensors queries_keys_values(const Tensor& x) const;
  Tensor finish(const Tensor& x, const Tensor& attended) const;

  int64_t width_;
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
  /// The same for bytes that follow the first `start` of those in `cache`, and are added to it.
  Tensor operator()(const Tensor& tokens, const SymInt& start, const Cache& cache) const;

  Cache empty_cache(int64_t batch) const;

  /// The mean cross entropy, in nats per byte.
  Tensor loss(const Tensor& tokens, const Tensor& targets) const;

 private:
  Tensor embed(const Tensor& tokens, const SymInt& start) const;

  nn::Child<nn::Embedding> embed_;
  nn::Child<nn::Embedding> position_;
  nn::Child<nn::ModuleList<Block>> blocks_;
  nn::Child<nn::LayerNorm> norm_;
  nn::Child<nn::Linear> head_;
};

}  // namespace gpt
