// Taper's side of bench/compare.py. It answers in lines of JSON: first with the time of its first
// call, and then with the time of a step for each line that it reads.

#include <fmt/format.h>
#include <taper/taper.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <fstream>
#include <functional>
#include <iostream>
#include <stdexcept>

#include "examples/gpt/model.h"

namespace {

using taper::Tensor;
using Step = std::function<void()>;

constexpr int warmup_steps = 3;
constexpr size_t steps_per_turn = 3;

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

void report_time(const Step& step) {
  const double first_call = seconds_of(step);
  for (int i = 0; i < warmup_steps; ++i) step();
  std::cout << fmt::format(R"({{"first_call_s": {}}})", first_call) << '\n';
  // Reading flushes the answers.
  for (std::string request; std::getline(std::cin, request);) {
    step();  // The other systems have had the caches.
    std::array<double, steps_per_turn> samples = {};
    for (double& sample : samples) sample = seconds_of(step);
    std::ranges::sort(samples);
    std::cout << fmt::format(R"({{"step_ms": {}, "peak_rss_mb": {}}})",
                             1e3 * samples[steps_per_turn / 2], status_mb("VmHWM:"))
              << '\n';
  }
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

/// One program then serves every batch and length, although the benchmark gives it only one.
taper::CompileOptions dynamic_sizes() {
  const taper::Dim batch("batch", 1);
  const taper::Dim length("length", 1, gpt::context);
  return {.shapes = {{batch, length}, {batch, length}}};
}

void run(const taper::CompileOptions& options, const std::string& workload, int threads,
         int memory_steps) {
  taper::set_num_threads(threads);
  const gpt::Gpt model;
  const Tensor tokens = taper::randint(gpt::vocabulary, {gpt::batch_size, gpt::context});
  const Tensor targets = taper::randint(gpt::vocabulary, {gpt::batch_size, gpt::context});

  if (workload == "gradients") {
    const auto loss =
        taper::compile([&](const Tensor& x, const Tensor& y) { return model.loss(x, y); }, options);
    const Step step = [&] {
      model.zero_grad();
      loss(tokens, targets).backward();
    };
    report_time(step);
    return;
  }

  const taper::optim::AdamW optimizer(model.parameters());
  const auto train = taper::compile(
      [&](const Tensor& x, const Tensor& y) {
        optimizer.zero_grad();
        Tensor loss = model.loss(x, y);
        loss.backward();
        optimizer.step();
        return loss;
      },
      options);
  const Step step = [&] { train(tokens, targets); };
  if (workload == "training") {
    report_time(step);
  } else {
    report_memory(step, memory_steps);
  }
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> args(argv + 1, argv + argc);
  const bool is_timed = args.size() == 3 && (args[1] == "gradients" || args[1] == "training");
  const bool has_workload = is_timed || (args.size() == 4 && args[1] == "memory");
  if (!has_workload || (args[0] != "static" && args[0] != "dynamic")) {
    fmt::println(stderr,
                 "usage: gpt_bench static|dynamic gradients|training THREADS\n"
                 "       gpt_bench static|dynamic memory THREADS STEPS");
    return 2;
  }
  run(args[0] == "dynamic" ? dynamic_sizes() : taper::CompileOptions(), args[1], std::stoi(args[2]),
      is_timed ? 0 : std::stoi(args[3]));
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
