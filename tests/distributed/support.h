#pragma once

#include <taper/distributed/distributed.h>
#include <taper/taper.h>

#include <string>
#include <vector>

#include "tests/support/expect.h"

namespace taper::test {

using namespace distributed;  // NOLINT(google-build-using-namespace)

/// What the counters gain while `work` runs.
template <class Work>
Traffic traffic_of(const Work& work) {
  barrier();
  const Traffic before = traffic();
  work();
  const Traffic after = traffic();
  barrier();
  return {after.collectives - before.collectives, after.waits - before.waits,
          after.bytes_sent - before.bytes_sent};
}

/// The names of the kernels and calls that `work` runs and that have one of these names, in order.
template <class Work>
std::vector<std::string> steps_of(const Work& work, const std::vector<std::string>& names) {
  std::vector<std::string> steps;
  for (const Profile::Event& event : profile(work).events) {
    if (std::ranges::count(names, event.name) != 0) steps.push_back(event.name);
  }
  return steps;
}

inline Placements placements_of(const Tensor& x) { return subclass_of<DTensor>(x)->placements(); }

/// A small language model with a tied head. No size divides by 2, 3 and 4 alike.
struct Block : nn::Layer {
  nn::Child<nn::LayerNorm> norm = register_module("norm", nn::LayerNorm(10));
  nn::Child<nn::Linear> up = register_module("up", nn::Linear(10, 21));
  nn::Child<nn::Linear> down = register_module("down", nn::Linear(21, 10));

  Tensor operator()(const Tensor& x) const override {
    const Tensor mixed = scaled_dot_product_attention(x, x, x, {.is_causal = true});
    return x + down(gelu(up(norm(x + mixed))));
  }
};

struct Model : nn::Module {
  static constexpr int64_t vocabulary = 13;

  nn::Child<nn::Embedding> embed = register_module("embed", nn::Embedding(vocabulary, 10));
  nn::Child<nn::ModuleList<Block>> blocks = register_module("blocks", nn::ModuleList<Block>());
  nn::Attribute temperature = register_parameter("temperature", scalar_tensor(0.5));

  explicit Model(int64_t layers = 2) {
    for (int64_t i = 0; i < layers; ++i) blocks->append(Block());
  }

  /// Each token predicts the next.
  Tensor operator()(const Tensor& tokens) const {
    Tensor x = embed(tokens.slice(1, 0, -1));
    for (const auto& block : *blocks) x = block(x);
    const Tensor logits = linear(x, embed->weight) * temperature;
    return cross_entropy(logits.flatten(0, 1), tokens.slice(1, 1).flatten());
  }

  void parallelize(const Group& group) const {
    for (const auto& block : *blocks) {
      block->up = ColumnParallelLinear(*block->up, group);
      block->down = RowParallelLinear(*block->down, group);
    }
  }
};

/// The same on every call and every rank.
inline Model seeded_model(int64_t layers = 2) {
  manual_seed(1);
  return Model(layers);
}

/// Twelve rows, which 2, 3 and 4 ranks share evenly.
inline Tensor batch_of_step(int64_t step) {
  const Tensor positions = arange(12 * 6).view({12, 6});
  return remainder((positions * positions) + (positions * step) + step, Model::vocabulary);
}

inline Tensor own_rows(const Tensor& batch, const Group& group = Group::world()) {
  return batch.chunk(group.size())[group.rank()].clone();
}

}  // namespace taper::test
