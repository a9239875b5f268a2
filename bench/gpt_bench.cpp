// Taper's side of bench/gpt.py.

#include <fmt/format.h>
#include <taper/taper.h>

#include <algorithm>
#include <array>
#include <functional>

#include "bench/turns.h"
#include "examples/gpt/model.h"

namespace {

using bench::status_mb;
using bench::Step;
using bench::warmup_steps;
using taper::Tensor;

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

/// The ways in which Taper can run the model.
constexpr std::array<std::string_view, 4> modes = {"static", "dynamic", "lazy", "bfloat16"};

void run(const std::string& mode, const std::string& workload, int threads, int memory_steps) {
  taper::set_num_threads(threads);
  const taper::CompileOptions options =
      mode == "dynamic" ? dynamic_sizes() : taper::CompileOptions();
  const taper::Device device = mode == "lazy" ? taper::Device::Lazy : taper::Device::Cpu;
  const gpt::Gpt model;
  model.to(device);
  const Tensor tokens = taper::randint(gpt::vocabulary, {gpt::batch_size, gpt::context});
  const Tensor targets = taper::randint(gpt::vocabulary, {gpt::batch_size, gpt::context});
  const taper::Autocast autocast(mode == "bfloat16" ? std::optional(taper::DType::BFloat16)
                                                    : std::nullopt);
  // On the lazy device, a compiled function only records its operators.
  const auto step_of = [&](const std::function<Tensor(const Tensor&, const Tensor&)>& function) {
    return [&, function] {
      const Tensor loss = function(tokens.to(device), targets.to(device));
      if (device == taper::Device::Lazy) taper::lazy::mark_step();
    };
  };

  if (workload == "gradients") {
    const auto compiled =
        taper::compile([&](const Tensor& x, const Tensor& y) { return model.loss(x, y); }, options);
    bench::serve(step_of([&](const Tensor& x, const Tensor& y) {
      model.zero_grad();
      Tensor loss = compiled(x, y);
      loss.backward();
      return loss;
    }));
    return;
  }

  const taper::optim::AdamW optimizer(model.parameters());
  const Step step = step_of(taper::compile(
      [&](const Tensor& x, const Tensor& y) {
        optimizer.zero_grad();
        Tensor loss = model.loss(x, y);
        loss.backward();
        optimizer.step();
        return loss;
      },
      options));
  if (workload == "training") {
    bench::serve(step);
  } else {
    report_memory(step, memory_steps);
  }
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> args(argv + 1, argv + argc);
  const bool is_timed = args.size() == 3 && (args[1] == "gradients" || args[1] == "training");
  const bool has_workload = is_timed || (args.size() == 4 && args[1] == "memory");
  if (!has_workload || std::ranges::count(modes, args[0]) == 0) {
    fmt::println(stderr,
                 "usage: gpt_bench MODE gradients|training THREADS\n"
                 "       gpt_bench MODE memory THREADS STEPS\n"
                 "MODE is static, dynamic, lazy or bfloat16.");
    return 2;
  }
  run(args[0], args[1], std::stoi(args[2]), is_timed ? 0 : std::stoi(args[3]));
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
