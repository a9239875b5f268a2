// Taper's side of bench/compare.py. It prints one line of JSON.

#include <fmt/format.h>
#include <taper/taper.h>

#include <algorithm>
#include <chrono>
#include <fstream>
#include <functional>
#include <stdexcept>

#include "examples/gpt/model.h"

namespace {

using taper::Tensor;
using Step = std::function<void()>;

constexpr int warmup_steps = 3;
constexpr size_t fewest_timed_steps = 5;

double seconds_of(const Step& step) {
  const auto start = std::chrono::steady_clock::now();
  step();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// A field of /proc/self/status. `getrusage` would include the parent's peak.
double status_mb(std::string_view field) {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != field) {
  }
  double kilobytes = 0;
  if (!(status >> kilobytes)) throw std::runtime_error("cannot read /proc/self/status");
  return kilobytes / 1024;
}

void report_time(const Step& step, double duration) {
  const double first_call = seconds_of(step);
  for (int i = 0; i < warmup_steps; ++i) step();
  std::vector<double> samples;
  double spent = 0;
  while (spent < duration || samples.size() < fewest_timed_steps) {
    spent += samples.emplace_back(seconds_of(step));
  }
  std::sort(samples.begin(), samples.end());
  const double median = (samples[(samples.size() - 1) / 2] + samples[samples.size() / 2]) / 2;
  fmt::println(R"({{"first_call_s": {}, "step_ms": {}, "peak_rss_mb": {}}})", first_call,
               1e3 * median, status_mb("VmHWM:"));
}

std::string memory_now() {
  const taper::MemoryStats stats = taper::memory_stats();
  constexpr double mb = 1 << 20;
  return fmt::format(
      R"({{"rss_mb": {}, "in_use_mb": {}, "cached_mb": {}, "system_allocations": {}}})",
      status_mb("VmRSS:"), static_cast<double>(stats.in_use_bytes) / mb,
      static_cast<double>(stats.cached_bytes) / mb, stats.system_allocations);
}

void report_memory(const Step& step, int steps) {
  for (int i = 0; i <= warmup_steps; ++i) step();
  const std::string before = memory_now();
  for (int i = 0; i < steps; ++i) step();
  fmt::println(R"({{"before": {}, "after": {}}})", before, memory_now());
}

void run(const std::string& workload, int threads, const std::string& amount) {
  taper::set_num_threads(threads);
  const gpt::Gpt model;
  const Tensor tokens = taper::randint(gpt::vocabulary, {gpt::batch_size, gpt::context});
  const Tensor targets = taper::randint(gpt::vocabulary, {gpt::batch_size, gpt::context});

  if (workload == "gradients") {
    const auto loss =
        taper::compile([&](const Tensor& x, const Tensor& y) { return model.loss(x, y); });
    const Step step = [&] {
      model.zero_grad();
      loss(tokens, targets).backward();
    };
    report_time(step, std::stod(amount));
    return;
  }

  const taper::optim::AdamW optimizer(model.parameters());
  const auto train = taper::compile([&](const Tensor& x, const Tensor& y) {
    optimizer.zero_grad();
    Tensor loss = model.loss(x, y);
    loss.backward();
    optimizer.step();
    return loss;
  });
  const Step step = [&] { train(tokens, targets); };
  if (workload == "training") {
    report_time(step, std::stod(amount));
  } else {
    report_memory(step, std::stoi(amount));
  }
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> args(argv + 1, argv + argc);
  if (args.size() != 3 ||
      (args[0] != "gradients" && args[0] != "training" && args[0] != "memory")) {
    fmt::println(stderr,
                 "usage: gpt_bench gradients|training THREADS SECONDS\n"
                 "       gpt_bench memory THREADS STEPS");
    return 2;
  }
  run(args[0], std::stoi(args[1]), args[2]);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
