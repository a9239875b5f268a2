#include <gtest/gtest.h>

#include <cstdlib>

#include "tests/compiler/programs/compare.h"
#include "tests/compiler/programs/generate.h"

namespace taper::test {
namespace {

// Each part of the seeds is a test of its own, so that several processes can share them.
constexpr int parts = 20;
using GpuPrograms = testing::TestWithParam<int>;

void expect_as_eager(int64_t seed, const Program& program, Way way) {
  const std::string difference = compare_with_eager(program, way, Device::Cuda).difference;
  if (!difference.empty()) {
    ADD_FAILURE() << "seed " << seed << ", against " << default_device() << ": "
                  << report(program, difference, way, Device::Cuda);
  }
}

TEST_P(GpuPrograms, eager_equals_the_cpu_and_compiled_equals_eager) {
  const int64_t count = std::getenv("TAPER_LONG_TESTS") != nullptr ? 2000 : 2 * parts;
  for (int64_t seed = GetParam(); seed < count && !HasFailure(); seed += parts) {
    const Program program = generate_program(seed);
    expect_as_eager(seed, program, Way::Eager);
    const DefaultDevice on_gpu(Device::Cuda);
    expect_as_eager(seed, program, Way::Compiled);
  }
}

INSTANTIATE_TEST_SUITE_P(, GpuPrograms, testing::Range(0, parts));

}  // namespace
}  // namespace taper::test
