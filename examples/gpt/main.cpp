// Trains a byte-level GPT. Forward, backward and the AdamW update run as one compiled program.

#include <fmt/format.h>
#include <taper/taper.h>

#include <charconv>
#include <clocale>
#include <iostream>
#include <stdexcept>

#include "examples/gpt/checkpoint.h"
#include "examples/gpt/decoder.h"
#include "examples/gpt/model.h"
#include "examples/gpt/options.h"
#include "examples/gpt/progress.h"
#include "examples/gpt/ranks.h"
#include "examples/gpt/text.h"

namespace gpt {
namespace {

using taper::optim::AdamW;

constexpr int64_t most_validation_batches = 32;
constexpr double temperature = 0.8;

/// Returns whether it reached the last step.
bool train(const Ranks& ranks, const AdamW& optimizer, std::string_view text, int64_t steps_done,
           const Options& options) {
  const auto train_step = taper::compile([&](const Tensor& tokens, const Tensor& targets) {
    std::optional<taper::Autocast> autocast;
    if (options.bfloat16) autocast.emplace(taper::DType::BFloat16);
    optimizer.zero_grad();
    Tensor loss = ranks.differentiate(tokens, targets);
    optimizer.step();
    return loss;
  });

  int64_t saved_step = 0;
  taper::Autosave autosave(
      [&](int64_t step) {
        ranks.save(options.checkpoint, optimizer, {{"step", std::to_string(step)}});
        saved_step = step;
      },
      {.steps = options.save_every, .seconds = options.save_seconds, .highest = [&](int number) {
         return ranks.highest(number);
       }});
  {
    Progress progress(options.steps, ranks.count() * options.batch_size * context,
                      taper::launched_processes() == 0);
    for (int64_t step = steps_done + 1; step <= options.steps && !autosave.is_stopped(); ++step) {
      const Batch batch = random_batch(text, options.batch_size, ranks.own(), ranks.count());
      const auto loss = train_step(batch.tokens, batch.targets).item<float>();
      autosave.after_step(step, options.steps);
      if (ranks.own() == 0) progress.finished_step(step, loss);
    }
  }
  if (ranks.own() == 0 && saved_step > 0) {
    // Unlike fmt, it does not throw if nobody reads any more.
    std::cout << "saved " << options.checkpoint.string() << " at step " << saved_step << '\n';
    autosave.end_if_stopped();
  }
  return !autosave.is_stopped();
}

double validation_loss(const Gpt& model, std::string_view text) {
  const taper::NoGrad no_grad;
  const auto loss = taper::compile(
      [&](const Tensor& tokens, const Tensor& targets) { return model.loss(tokens, targets); });

  const std::vector<Batch> batches = even_batches(text, most_validation_batches);
  double total = 0;
  for (const Batch& batch : batches) total += loss(batch.tokens, batch.targets).item<double>();
  return total / static_cast<double>(batches.size());
}

/// Continues the start of `prompt`.
std::string sample(const Gpt& model, std::string_view prompt, int64_t bytes) {
  Decoder decoder(model);
  Tensor logits = decoder.read(prompt.substr(0, context / 2));
  std::string text;
  while (std::ssize(text) < bytes) {
    text +=
        static_cast<char>(taper::multinomial((logits / temperature).softmax(0)).item<int64_t>());
    logits = decoder.read({&text.back(), 1});
  }
  return text;
}

/// Returns the number of steps that the checkpoint has behind it.
int64_t resume(const Ranks& ranks, const AdamW& optimizer, const Options& options) {
  const std::string text = ranks.load(options.checkpoint, optimizer)["step"];
  int64_t step = 0;
  std::from_chars(text.data(), text.data() + text.size(), step);
  if (step <= 0) {
    throw std::runtime_error(fmt::format("{:?} records no step", options.checkpoint.string()));
  }
  if (step > options.steps) {
    throw std::runtime_error(
        fmt::format("the checkpoint is already at step {}; pass --steps {} or more", step, step));
  }
  return step;
}

void run(const Options& options) {
  const std::string text = options.file ? read_text(*options.file) : read_own_sources();
  const Split split(text);
  prepare_checkpoint(options);

  if (options.threads) taper::set_num_threads(*options.threads);
  taper::manual_seed(options.seed);
  const Gpt model;
  model.to(options.device);
  const taper::DefaultDevice device(options.device);
  const Ranks ranks(model, options.parallel);
  if (!options.is_independent) {
    taper::refuse_duplicate_runs(
        ranks.count(),
        "Pass --parallel ddp or fsdp under the launcher of Taper's MPI, or "
        "--parallel none if each has a --checkpoint of its own.");
  }
  const AdamW optimizer(model.parameters(), {.lr = 1e-3});
  const int64_t steps_done = options.resume ? resume(ranks, optimizer, options) : 0;

  if (ranks.own() == 0) {
    if (!options.resume && options.steps > 0) keep_earlier_checkpoint(options);
    fmt::print("training on {} bytes from step {}, with {}{}\n", split.training.size(), steps_done,
               options.device == taper::Device::Cuda
                   ? taper::cuda::get_device_name()
                   : fmt::format("{} threads", taper::get_num_threads()),
               ranks.count() > 1 ? fmt::format(" on each of {} ranks", ranks.count()) : "");
  }
  if (!train(ranks, optimizer, split.training, steps_done, options)) return;
  ranks.gather();
  if (ranks.own() != 0) return;

  model.eval();
  fmt::print("\nsample:\n{}\n\n", printable(sample(model, split.validation, options.sample_bytes)));
  fmt::print("validation loss {:.4f}\n", validation_loss(model, split.validation));
}

}  // namespace
}  // namespace gpt

int main(int argc, char** argv) try {
  std::setlocale(LC_CTYPE, "");
  const auto options =
      gpt::parse_options(argc, argv,
                         {.batch_size = gpt::batch_size,
                          .checkpoint = gpt::project_root() / "checkpoints" / "gpt.safetensors"});
  if (const int* status = std::get_if<int>(&options)) return *status;
  gpt::run(std::get<gpt::Options>(options));
  return 0;
} catch (const std::exception& error) {
  std::fflush(stdout);
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
