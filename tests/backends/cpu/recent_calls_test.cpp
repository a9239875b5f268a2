#include <gmock/gmock.h>
#include <taper/taper.h>

#include <cmath>
#include <thread>

namespace taper::detail {
namespace {

using testing::ElementsAre;

// The second round repeats what the first left remembered.
constexpr int recent_call_rounds = 2;

TEST(RecentCalls, a_repeated_call_reads_new_tensors_and_returns_a_fresh_one) {
  const Tensor rows = arange(6).view({3, 2});
  const Tensor first = rows.select(0, 0) + rows.select(0, 1);
  const Tensor second = rows.select(0, 1) + rows.select(0, 2);
  EXPECT_THAT(first.to_vector<int64_t>(), ElementsAre(2, 4));
  EXPECT_THAT(second.to_vector<int64_t>(), ElementsAre(6, 8));
  EXPECT_FALSE(first.is_alias_of(second));
}

TEST(RecentCalls, calls_that_differ_only_in_strides_or_numbers_are_told_apart) {
  const Tensor x = arange(4).view({2, 2});
  const Tensor one = ones({1});
  for (int round = 0; round < recent_call_rounds; ++round) {
    EXPECT_THAT((x + x).to_vector<int64_t>(), ElementsAre(0, 2, 4, 6));
    EXPECT_THAT((x + x.transpose(0, 1)).to_vector<int64_t>(), ElementsAre(0, 3, 3, 6));
    EXPECT_THAT((x * 2).to_vector<int64_t>(), ElementsAre(0, 2, 4, 6));
    EXPECT_THAT((x * 3).to_vector<int64_t>(), ElementsAre(0, 3, 6, 9));
    EXPECT_EQ((x * 0).dtype(), DType::Int64);
    EXPECT_EQ((x * 0.0).dtype(), DType::Float32);
    EXPECT_FALSE(std::signbit((one * 0.0).item<float>()));
    EXPECT_TRUE(std::signbit((one * -0.0).item<float>()));
  }
}

TEST(RecentCalls, a_repeated_call_still_checks_its_values) {
  const Tensor x = ones({2});
  const Tensor good = full({1}, 1);
  const Tensor bad = full({1}, 2);
  for (int round = 0; round < recent_call_rounds; ++round) {
    EXPECT_EQ(index_select(x, 0, good).item<float>(), 1);
    EXPECT_THROW(index_select(x, 0, bad), IndexError);
  }
}

TEST(RecentCalls, a_thread_may_compute_after_it_has_forgotten_its_calls) {
  struct SumAtExit {
    float* sum;
    ~SumAtExit() { *sum = (ones({1}) + ones({1})).item<float>(); }
  };
  float sum = 0;
  std::thread([&] {
    thread_local const SumAtExit last{&sum};
    EXPECT_EQ((ones({1}) + ones({1})).item<float>(), 2);
  }).join();
  EXPECT_EQ(sum, 2);
}

}  // namespace
}  // namespace taper::detail
