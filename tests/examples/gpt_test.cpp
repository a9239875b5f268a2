// The demo's model with sizes that change.

#include "examples/gpt/decoder.h"
#include "examples/gpt/model.h"
#include "tests/compiler/shapes/support.h"

namespace taper::test {
namespace {

class Gpt : public Validated {
 protected:
  /// What the model without a cache predicts after `text`.
  Tensor next_logits(std::string_view text) const {
    const NoGrad no_grad;
    const std::vector<int64_t> tokens(text.begin(), text.end());
    return model(tensor(tokens).unsqueeze(0))[0][-1];
  }

  const gpt::Gpt model{/*layers=*/2, /*width=*/16, /*heads=*/2};
};

TEST_F(Gpt, one_program_gives_eager_modes_loss_and_gradients_for_each_batch_and_length) {
  constexpr int64_t most_sequences = 16;
  const Dim batch("batch", 1, most_sequences);
  const Dim length("length", 1, gpt::context);
  const auto loss = compile(
      [&](const Tensor& tokens, const Tensor& targets) { return model.loss(tokens, targets); },
      {.shapes = {{batch, length}, {batch, length}}});
  const Tensors parameters = model.parameters();
  const auto compare = [&](const Shape& sizes) {
    SCOPED_TRACE(to_string(sizes));
    const Tensor tokens = randint(gpt::vocabulary, sizes);
    const Tensor targets = randint(gpt::vocabulary, sizes);
    const Tensor actual = loss(tokens, targets);
    const Tensor expected = model.loss(tokens, targets);
    expect_close(actual, expected);
    const Tensors actual_gradients = grad(Tensors{actual}, parameters);
    const Tensors expected_gradients = grad(Tensors{expected}, parameters);
    for (size_t i = 0; i < parameters.size(); ++i)
      expect_close(actual_gradients[i], expected_gradients[i]);
  };
  // Each length and each batch, and then the corners that this walk misses.
  for (int64_t i = 0; i < gpt::context; ++i) compare({(i % most_sequences) + 1, i + 1});
  compare({most_sequences, 1});
  compare({1, gpt::context});
  EXPECT_THAT(loss.recompile_reasons(), ::testing::IsEmpty());
  EXPECT_EQ(loss.compile_count(), 1);
}

TEST_F(Gpt, one_training_step_follows_eager_mode_through_changing_sizes) {
  const gpt::Gpt twin{/*layers=*/2, /*width=*/16, /*heads=*/2};
  twin.load_state_dict(model.state_dict());
  const auto train = [](const gpt::Gpt& trained, const optim::SGD& optimizer,
                        const Tensor& tokens) {
    optimizer.zero_grad();
    trained.loss(tokens, tokens).backward();
    optimizer.step();
  };
  const optim::SGD optimizer(model.parameters(), {.lr = 0.01});
  const optim::SGD twins_optimizer(twin.parameters(), {.lr = 0.01});
  const auto step = compile([&](const Tensor& tokens) { train(model, optimizer, tokens); },
                            {.shapes = {{Dim("batch", 1), Dim("length", 1, gpt::context)}}});
  for (const Shape& sizes : {Shape{1, 1}, {3, 40}, {1, 9}, {5, 1}}) {
    const Tensor tokens = randint(gpt::vocabulary, sizes);
    step(tokens);
    train(twin, twins_optimizer, tokens);
  }
  for (const auto& [name, expected] : twin.named_parameters())
    expect_close(model.state_dict().at(name), expected);
  EXPECT_EQ(step.compile_count(), 1);
}

TEST_F(Gpt, trains_on_the_lazy_device_with_one_program_that_donates_all_state) {
  const gpt::Gpt twin{/*layers=*/2, /*width=*/16, /*heads=*/2};
  twin.to(Device::Lazy);
  twin.load_state_dict(model.state_dict());
  const auto train = [](const gpt::Gpt& trained, const optim::AdamW& optimizer, const Tensor& text,
                        double lr) {
    optimizer.zero_grad();
    Tensor loss = trained.loss(text.slice(1, 0, -1), text.slice(1, 1));
    loss.backward();
    optim::clip_grad_norm_(trained.parameters(), 1);
    optimizer.step();
    optimizer.set_lr(lr);
    return loss;
  };
  const optim::AdamW optimizer(model.parameters());
  const optim::AdamW twins_optimizer(twin.parameters());
  const auto state_count = std::ssize(twin.parameters()) + std::ssize(optimizer.state_dict());
  for (int step = 0; step < 8; ++step) {
    const Tensor text = randint(8, {3, 21});
    const lazy::Counters before = lazy::counters();
    const Tensor loss = train(twin, twins_optimizer, text.to(Device::Lazy), 0.01 / (1 + step));
    lazy::mark_step();
    expect_close(loss, train(model, optimizer, text, 0.01 / (1 + step)));
    const lazy::Counters after = lazy::counters();
    if (step > 0) {
      EXPECT_EQ(after.donated_buffers - before.donated_buffers, state_count);
    }
    EXPECT_EQ(after.compilations - before.compilations, step < 2);
    EXPECT_EQ(after.cache_hits - before.cache_hits, step >= 2);
  }
}

TEST_F(Gpt, one_decoding_step_with_a_cache_gives_the_logits_of_the_whole_text) {
  std::string text;
  for (int i = 0; text.size() < 2 * gpt::context; ++i) text += std::to_string(i * i) + ' ';
  gpt::Decoder decoder(model);
  size_t begin = 0;
  size_t end = 0;
  const auto read = [&](size_t count) {
    SCOPED_TRACE(end);
    const Tensor logits = decoder.read(text.substr(end, count));
    end += count;
    expect_close(logits, next_logits(text.substr(begin, end - begin)));
  };
  for (const size_t count : {1, 1, 17, 2}) read(count);
  while (end < gpt::context) read(1);
  begin = end + 1 - (gpt::context / 2);
  for (const size_t count : {1, 1, 30}) read(count);
  EXPECT_EQ(decoder.compile_count(), 1);
}

}  // namespace
}  // namespace taper::test
