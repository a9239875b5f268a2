// Keeps the fuzz targets working without libFuzzer.

#include <gtest/gtest.h>

#include <algorithm>

#include "taper/core/tensor/allocator.h"
#include "tests/fuzz/targets/mutate.h"
#include "tests/fuzz/targets/targets.h"

namespace taper::test {

void PrintTo(const FuzzTarget& target, std::ostream* out) { *out << target.name; }  // NOLINT

namespace {

class Target : public ::testing::TestWithParam<FuzzTarget> {};

TEST_P(Target, reads_its_seeds_and_survives_changes_to_them) {
  ASSERT_TRUE(detail::uses_guard_pages());
  std::minstd_rand random(1);  // NOLINT(bugprone-random-generator-seed)
  const Seeds seeds = GetParam().seeds();
  const auto refuses = [](const std::string& input) {
    SCOPED_TRACE(input);
    bool answer = false;
    EXPECT_NO_THROW(answer = is_refused([&] { GetParam().read(input); }));
    return answer;
  };
  // A few operators need other values than those that a target makes up.
  EXPECT_LE(std::ranges::count_if(seeds, refuses), std::ssize(seeds) / 25);

  Seeds changed(300);
  for (std::string& input : changed) input = mutate_text(seeds[random() % seeds.size()], random);
  EXPECT_GT(std::ranges::count_if(changed, refuses), 0);
}

INSTANTIATE_TEST_SUITE_P(Fuzz, Target, ::testing::ValuesIn(fuzz_targets()),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace taper::test
