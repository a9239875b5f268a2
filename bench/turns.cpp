#include "bench/turns.h"

#include <fmt/format.h>
#include <taper/taper.h>

#include <algorithm>
#include <fstream>
#include <iostream>
#include <stdexcept>

namespace bench {
namespace {

constexpr size_t fewest_steps_per_turn = 3;
constexpr double shortest_turn_seconds = 0.1;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

double median_seconds(const Step& step) {
  std::vector<double> samples;
  const Clock::time_point start = Clock::now();
  while (samples.size() < fewest_steps_per_turn || seconds_since(start) < shortest_turn_seconds) {
    const Clock::time_point before = Clock::now();
    step();
    samples.push_back(seconds_since(before));
  }
  std::ranges::sort(samples);
  return (samples[(samples.size() - 1) / 2] + samples[samples.size() / 2]) / 2;
}

}  // namespace

double status_mb(std::string_view field) {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != field) {
  }
  double kilobytes = 0;
  if (!(status >> kilobytes)) throw std::runtime_error("cannot read /proc/self/status");
  return kilobytes / 1024;
}

void serve(const Step& step, Clock::time_point start) {
  step();
  const double first_call = seconds_since(start);
  for (int i = 0; i < warmup_steps; ++i) step();
  const int64_t warm_allocations = taper::memory_stats().system_allocations;
  std::cout << fmt::format(R"({{"first_call_s": {}, "peak_rss_mb": {}}})", first_call,
                           status_mb("VmHWM:"))
            << '\n';
  // Reading flushes the answers.
  for (std::string request; std::getline(std::cin, request);) {
    step();  // The other systems have had the caches.
    const double seconds = median_seconds(step);
    std::cout << fmt::format(R"({{"step_ms": {}, "peak_rss_mb": {}, "system_allocations": {}}})",
                             1e3 * seconds, status_mb("VmHWM:"),
                             taper::memory_stats().system_allocations - warm_allocations)
              << '\n';
  }
}

}  // namespace bench
