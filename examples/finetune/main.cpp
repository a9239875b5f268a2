// Fine-tunes a language model from PyTorch, in a process with no Python. `distilgpt2.py` exports
// the model and its data beforehand, and judges the weights afterwards.

#include <fmt/format.h>
#include <taper/taper.h>

#include <cstdio>
#include <filesystem>

namespace {

using taper::Tensor;

constexpr int64_t batch_size = 4;
constexpr int64_t steps = 40;

void fine_tune(const std::filesystem::path& folder) {
  const auto model = taper::load_exported(folder / "model.pt2");
  const Tensor rows = taper::load_safetensors(folder / "train.safetensors").tensors.at("tokens");
  const taper::optim::AdamW optimizer(model.parameters(), {.lr = 5e-5});

  // Forward, backward, clipping and the update become one program.
  const auto step = taper::compile([&](const Tensor& tokens) {
    const Tensor loss = model(tokens)[0];
    loss.backward();
    taper::optim::clip_grad_norm_(model.parameters(), 1.0);
    optimizer.step();
    optimizer.zero_grad();
    return loss.detach();
  });

  for (int64_t done = 1; done <= steps; ++done) {
    const Tensor batch = taper::index_select(rows, 0, taper::randint(rows.size(0), {batch_size}));
    fmt::print("step {}/{}  loss {:.4f}\n", done, steps, step(batch).item<double>());
    std::fflush(stdout);
  }
  taper::save_safetensors(folder / "tuned.safetensors", model.state_dict());
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) {
    fmt::print(stderr, "usage: finetune FOLDER, after `distilgpt2.py export FOLDER`\n");
    return 2;
  }
  fine_tune(argv[1]);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
