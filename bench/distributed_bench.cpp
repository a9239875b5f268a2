// `./dev bench distributed`: chunk_cat, the GPT's speed on two ranks, and its memory on four.
// Whatever is compared takes turns, and each figure is a median.

#include <fmt/format.h>
#include <omp.h>
#include <taper/distributed/distributed.h>
#include <taper/taper.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <functional>

#include "bench/padding.h"
#include "examples/gpt/model.h"

namespace {

using taper::Tensor;
using taper::Tensors;
using Work = std::function<void()>;
namespace distributed = taper::distributed;

constexpr double mb = 1 << 20;

std::vector<double> median_seconds(const std::vector<Work>& works, int rounds) {
  std::vector<std::vector<double>> times(works.size());
  for (int round = -2; round < rounds; ++round) {
    for (size_t i = 0; i < works.size(); ++i) {
      works[i]();  // Or each would find the caches as the one before it has left them.
      const auto start = std::chrono::steady_clock::now();
      works[i]();
      const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
      if (round >= 0) times[i].push_back(time.count());
    }
  }
  std::vector<double> medians;
  for (std::vector<double>& samples : times) {
    std::ranges::sort(samples);
    medians.push_back(samples[samples.size() / 2]);
  }
  return medians;
}

size_t bytes_of(const Tensor& x) { return x.numel().value() * sizeof(float); }

/// Lays the tensors end to end. Each thread copies its share of every one.
void copy_by_memcpy(const Tensors& tensors, const Tensor& to, int threads) {
#pragma omp parallel num_threads(threads)
  {
    auto* place = static_cast<char*>(to.data_ptr());
    for (const Tensor& x : tensors) {
      const size_t share = bytes_of(x) / threads;
      const size_t start = share * omp_get_thread_num();
      std::memcpy(place + start, static_cast<const char*>(x.data_ptr()) + start, share);
      place += bytes_of(x);
    }
  }
}

void time_chunk_cat(int64_t width, int64_t chunks, int threads) {
  taper::set_num_threads(threads);
  Tensors gradients;
  for (const Tensor& parameter : gpt::Gpt(4, width).parameters())
    gradients.push_back(parameter.detach());
  const Tensor out = taper::chunk_cat(gradients, 0, chunks);
  const Tensor source = out.clone();
  const Tensor copy = out.clone();
  const std::vector<double> seconds =
      median_seconds({[&] { taper::chunk_cat_out(out, gradients, 0, chunks); },
                      [&] { copy_by_memcpy(gradients, copy, threads); },
                      [&] { copy_by_memcpy({source}, copy, threads); },
                      [&] { bench::pad_then_concatenate(gradients, chunks); }},
                     40);
  const auto bytes = static_cast<double>(bytes_of(out));
  fmt::println("| {:.0f} | {} | {:.1f} | {:.0f}% | {:.0f}% | {:.2f} |", bytes / mb, threads,
               bytes / seconds[0] / 1e9, 100 * seconds[1] / seconds[0],
               100 * seconds[2] / seconds[0], seconds[3] / seconds[0]);
}

void copying() {
  fmt::println(
      "| MB | Threads | GB/s | Of `memcpy`, same tensors | Of `memcpy`, one block | Times "
      "pad-then-concatenate |\n| ---: | ---: | ---: | ---: | ---: | ---: |");
  for (const int64_t width : {256, 1024}) {
    for (const int threads : {1, 2}) time_chunk_cat(width, 7, threads);
  }
}

/// The demo's compiled step on one thread, under "ddp", "fsdp", "fsdp, bfloat16" or "none".
class Trainer {
 public:
  explicit Trainer(std::string_view mode) {
    if (mode == "ddp") replicated_.emplace(model_);
    if (mode == "fsdp") sharded_ = distributed::fully_shard(model_);
    if (mode == "fsdp, bfloat16")
      sharded_ = distributed::fully_shard(model_, {.dtype = taper::DType::BFloat16});
    optimizer_.emplace(model_.parameters());
    step_ = taper::compile([this] {
      optimizer_->zero_grad();
      const auto loss = [&] { return model_.loss(tokens_, tokens_); };
      (sharded_ ? (*sharded_)(loss) : loss()).backward();
      optimizer_->step();
    });
  }

  void step() const { step_(); }

 private:
  gpt::Gpt model_;
  Tensor tokens_ = taper::randint(gpt::vocabulary, {gpt::batch_size, gpt::context});
  std::optional<distributed::DistributedDataParallel> replicated_;
  std::optional<distributed::FullySharded> sharded_;
  std::optional<taper::optim::AdamW> optimizer_;
  Work step_;
};

void report(const std::string& line) {
  if (distributed::rank() == 0) fmt::println("{}", line);
}

void speed() {
  const Trainer alone("none");
  const Trainer replicated("ddp");
  const Trainer sharded("fsdp");
  const auto turn = [](const Trainer& trainer, bool takes_part) {
    return [&trainer, takes_part] {
      for (int i = 0; i < 2 && takes_part; ++i) trainer.step();
      distributed::barrier();
    };
  };
  const std::vector<double> seconds =
      median_seconds({turn(alone, distributed::rank() == 0), turn(alone, true),
                      turn(replicated, true), turn(sharded, true)},
                     15);
  report("| Ranks | Step, ms | Tokens a second | Times one rank |\n| --- | ---: | ---: | ---: |");
  const std::array names = {"One", "All, unconnected", "All, `ddp`", "All, `fsdp`"};
  for (size_t i = 0; i < names.size(); ++i) {
    const auto ranks = static_cast<double>(i == 0 ? 1 : distributed::world_size());
    const double step = seconds[i] / 2;
    report(fmt::format("| {} | {:.0f} | {:.0f} | {:.2f} |", names[i], step * 1e3,
                       ranks * gpt::batch_size * gpt::context / step,
                       ranks * seconds[0] / seconds[i]));
  }
}

void memory() {
  report(
      "| Mode | Held between steps, MB | Of one process | Sent in a step, MB |\n"
      "| --- | ---: | ---: | ---: |");
  double unsharded = 0;
  for (const std::string_view mode : {"none", "ddp", "fsdp", "fsdp, bfloat16"}) {
    const int64_t before = taper::memory_stats().in_use_bytes;
    const Trainer trainer(mode);
    trainer.step();
    const int64_t sent_before = distributed::traffic().bytes_sent;
    trainer.step();
    const Tensor own = taper::tensor({taper::memory_stats().in_use_bytes - before,
                                      distributed::traffic().bytes_sent - sent_before});
    const auto most = all_reduce(own, distributed::ReduceOp::Max).to_vector<double>();
    if (mode == "none") unsharded = most[0];
    report(fmt::format("| {} | {:.1f} | {:.1f}% | {:.2f} |", mode, most[0] / mb,
                       100 * most[0] / unsharded, most[1] / mb));
  }
}

}  // namespace

int main(int argc, char** argv) try {
  const std::map<std::string, Work> parts = {
      {"copying", copying}, {"speed", speed}, {"memory", memory}};
  if (argc != 2 || !parts.contains(argv[1])) {
    fmt::println(stderr, "usage: distributed_bench copying|speed|memory");
    return 2;
  }
  taper::set_num_threads(1);
  parts.at(argv[1])();
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
