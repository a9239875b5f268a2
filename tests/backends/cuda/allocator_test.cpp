#include <random>

#include "tests/backends/cuda/support.h"

namespace taper::test {
namespace {

using detail::Allocation;

constexpr size_t mebibyte = 1 << 20;

TEST(CudaAllocator, live_blocks_never_overlap_and_all_comes_back) {
  cuda::empty_cache();
  const MemoryStats before = cuda::memory_stats();
  // NOLINTNEXTLINE(bugprone-random-generator-seed)
  std::mt19937 random(1);
  std::map<std::byte*, Allocation> live;
  for (int i = 0; i < 600; ++i) {
    if (live.size() > 20) live.erase(std::next(live.begin(), random() % live.size()));
    Allocation block(random() % (size_t{2} << (random() % 22)), Device::Cuda);
    std::byte* data = block.data();
    ASSERT_EQ(reinterpret_cast<uintptr_t>(data) % 256, 0);
    const auto after = live.lower_bound(data);
    ASSERT_TRUE(after == live.end() || data + std::max<size_t>(block.size(), 1) <= after->first);
    ASSERT_TRUE(after == live.begin() ||
                std::prev(after)->first + std::prev(after)->second.size() <= data);
    live.emplace(data, std::move(block));
  }
  EXPECT_GT(cuda::memory_stats().in_use_bytes, before.in_use_bytes);
  live.clear();
  cuda::empty_cache();
  EXPECT_EQ(cuda::memory_stats().in_use_bytes, before.in_use_bytes);
  EXPECT_EQ(cuda::memory_stats().cached_bytes, before.cached_bytes);
}

TEST(CudaAllocator, freed_neighbours_serve_a_larger_request) {
  SKIP_UNLESS_COUNTED();
  Allocation(30 * mebibyte, Device::Cuda).data();
  const simulator::Counts calls = calls_during([] {
    {
      const Allocation first(10 * mebibyte, Device::Cuda);
      const Allocation second(15 * mebibyte, Device::Cuda);
    }
    const Allocation whole(30 * mebibyte, Device::Cuda);
  });
  EXPECT_EQ(calls.allocations + calls.frees + calls.synchronizations, 0);
}

TEST(CudaAllocator, the_cache_gives_way_before_memory_runs_out) {
  SKIP_UNLESS_COUNTED();
  cuda::empty_cache();
  const MemoryStats held = cuda::memory_stats();
  int64_t& capacity = simulator::control()->settings.memory_bytes;
  const int64_t usual =
      std::exchange(capacity, held.in_use_bytes + held.cached_bytes + (50 * mebibyte));
  Allocation(30 * mebibyte, Device::Cuda).data();
  EXPECT_NO_THROW(Allocation(40 * mebibyte, Device::Cuda));
  capacity = usual;
}

}  // namespace
}  // namespace taper::test
