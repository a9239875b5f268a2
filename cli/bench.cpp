#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <fstream>

#include "cli/commands.h"
#include "cli/job.h"

namespace cli {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int warmup_steps = 3;
constexpr size_t fewest_timed_steps = 5;
/// Only the latest times are kept, as millions of them would count in the peak memory.
constexpr size_t most_kept_times = 100'000;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

/// `getrusage` would report the parent's peak where that is higher.
int64_t peak_resident_mebibytes() {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != "VmHWM:") continue;
  int64_t kibibytes = 0;
  status >> kibibytes;
  return (kibibytes + 512) / 1024;
}

double median_step_seconds(const std::function<void()>& step, double seconds,
                           const Status& status) {
  status.show("timing");
  for (int i = 0; i < warmup_steps; ++i) step();
  std::vector<float> times;
  const Clock::time_point start = Clock::now();
  for (size_t count = 0; count < fewest_timed_steps || seconds_since(start) < seconds; ++count) {
    const Clock::time_point before = Clock::now();
    step();
    const auto time = static_cast<float>(seconds_since(before));
    if (count < most_kept_times) times.emplace_back();
    times[count % most_kept_times] = time;
  }
  std::ranges::sort(times);
  return (times[(times.size() - 1) / 2] + times[times.size() / 2]) / 2.0;
}

}  // namespace

void bench(const Options& options) {
  const Status status;
  const Clock::time_point start = Clock::now();
  Job job(options, status);
  const auto step = [&] {
    job.step();
    taper::synchronize(options.device);
  };
  step();
  const double first_call = seconds_since(start);
  const double step_ms = 1e3 * median_step_seconds(step, options.seconds, status);
  status.clear();
  if (options.json) {
    fmt::print(R"({{"first_call_s": {:.4f}, "step_ms": {:.5f}, "peak_rss_mb": {}, "threads": {}}})"
               "\n",
               first_call, step_ms, peak_resident_mebibytes(), taper::get_num_threads());
  } else {
    fmt::print(
        "first call   {:.3f} s\nstep         {:.4g} ms\npeak memory  {} MB\nthreads      {}\n",
        first_call, step_ms, peak_resident_mebibytes(), taper::get_num_threads());
  }
}

}  // namespace cli
