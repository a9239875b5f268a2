// Compiled code does what eager code does, for random programs of views, writes and gradients.
//
// TAPER_PROGRAMS sets how many programs each test runs, and TAPER_FIRST_SEED where it starts.
// TAPER_LONG_TESTS=1 runs many more, and others on each day.

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <chrono>
#include <cstdlib>

#include "taper/compiler/aot/emit.h"
#include "taper/core/base/scoped_value.h"
#include "tests/compiler/programs/compare.h"
#include "tests/compiler/programs/generate.h"
#include "tests/compiler/programs/shrink.h"
#include "tests/compiler/programs/vocabulary.h"

namespace taper::test {
namespace {

using detail::Engine;

constexpr int most_reports = 8;
constexpr int64_t long_run_factor = 25;
constexpr int64_t seeds_per_day = 1000000;

int64_t setting(const char* name, int64_t otherwise) {
  const char* text = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
  return text != nullptr && *text != '\0' ? std::stoll(text) : otherwise;
}

std::string kind_of(const std::string& difference) {
  return difference.substr(0, difference.find(':'));
}

std::string report(const Program& program, Way way, const std::string& difference) {
  const Program small = shrink(program, [&](const Program& candidate) {
    return kind_of(compare_with_eager(candidate, way).difference) == kind_of(difference);
  });
  return compare_with_eager(small, way).difference + "\n" + to_string(small);
}

struct Tally {
  void add(const Program& program, const Verdict& verdict) {
    ++programs;
    calls += std::ssize(program.calls);
    resized_calls.all += verdict.resized_calls.all;
    resized_calls.reusing += verdict.resized_calls.reusing;
    resized_calls.reusing_at_0_or_1 += verdict.resized_calls.reusing_at_0_or_1;
    differences += verdict.difference.empty() ? 0 : 1;
    only_close += verdict.used_tolerance ? 1 : 0;
    rounded_elsewhere += verdict.rounds_at_other_steps ? 1 : 0;
    ++endings[verdict.ending];
  }

  void print(int64_t first_seed) {
    using enum History::Ending;
    fmt::print("seeds {} to {}: {} programs differ, {} are only close, {} agree only in float32\n",
               first_seed, first_seed + programs - 1, differences, only_close, rounded_elsewhere);
    fmt::print("  {} end in an error, {} in a version check, {} in a refusal\n", endings[Error],
               endings[VersionCheck], endings[Refusal]);
    fmt::print(
        "  {} calls, {} at new sizes, {} of those without compiling, {} of those at 0 or 1\n",
        calls, resized_calls.all, resized_calls.reusing, resized_calls.reusing_at_0_or_1);
  }

  int64_t programs = 0;
  int64_t calls = 0;
  ResizedCalls resized_calls;
  int64_t differences = 0;
  int64_t only_close = 0;
  int64_t rounded_elsewhere = 0;
  std::map<History::Ending, int64_t> endings;
};

enum class Samples : bool { Plain, Pairs };

void check_programs(Way way, Engine engine, int64_t default_count, Samples samples = Samples::Plain,
                    Axes axes = Axes::Short) {
  const detail::ScopedValue chosen(detail::current_engine(), engine);
  const bool is_long = setting("TAPER_LONG_TESTS", 0) == 1;
  const auto today = std::chrono::floor<std::chrono::days>(std::chrono::system_clock::now());
  const int64_t first =
      setting("TAPER_FIRST_SEED", is_long ? today.time_since_epoch().count() * seeds_per_day : 0);
  const int64_t end =
      first + setting("TAPER_PROGRAMS", default_count * (is_long ? long_run_factor : 1));
  fmt::print("TAPER_FIRST_SEED={}\n", first);
  std::fflush(stdout);  // A program may crash.
  Tally tally;
  for (int64_t seed = first; seed < end && tally.differences < most_reports; ++seed) {
    const Program program = generate_program(seed, axes);
    const detail::ScopedValue pairs(samples_are_pairs(), samples == Samples::Pairs);
    const Verdict verdict = compare_with_eager(program, way);
    tally.add(program, verdict);
    if (!verdict.difference.empty())
      ADD_FAILURE() << "seed " << seed << ": " << report(program, way, verdict.difference);
  }
  tally.print(first);
}

// Nearly every program needs new kernels, so the interpreter gets through many more.
TEST(RandomPrograms, compiled_equals_eager_when_kernels_are_interpreted) {
  check_programs(Way::Compiled, Engine::Interpreter, 400);
}

TEST(RandomPrograms, compiled_equals_eager_in_machine_code) {
  check_programs(Way::Compiled, Engine::MachineCode, 30);
}

TEST(RandomPrograms, compiled_equals_eager_on_long_axes_and_fewer_threads) {
  check_programs(Way::Compiled, Engine::MachineCode, 12, Samples::Plain, Axes::Long);
}

TEST(RandomPrograms, compiled_equals_eager_on_pairs) {
  check_programs(Way::Compiled, Engine::Interpreter, 100, Samples::Pairs);
}

TEST(RandomPrograms, functionalized_equals_eager) {
  check_programs(Way::Functionalized, Engine::Interpreter, 100);
}

}  // namespace
}  // namespace taper::test
