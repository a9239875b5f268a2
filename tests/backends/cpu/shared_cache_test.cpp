#include "taper/core/base/shared_cache.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <vector>

namespace taper::detail::cpu {
namespace {

// oneDNN's primitives live in such a cache, and each new size of a product makes another.
TEST(SharedCache, holds_at_most_its_capacity_and_keeps_alive_what_is_in_use) {
  constexpr int64_t capacity = 8;
  SharedCache<int64_t> cache(capacity);
  std::vector<std::weak_ptr<const int64_t>> made;
  const auto find = [&](int64_t key) {
    return cache.find_or_make({key}, [&] {
      auto value = std::make_shared<const int64_t>(key);
      made.push_back(value);
      return value;
    });
  };
  const std::shared_ptr<const int64_t> in_use = find(-1);
  for (int64_t key = 0; key < 10 * capacity; ++key) {
    EXPECT_EQ(*find(key), key);
    EXPECT_EQ(*find(key), key);
    EXPECT_EQ(std::ssize(made), key + 2);
    const auto is_held = [](const auto& value) { return !value.expired(); };
    EXPECT_LE(std::count_if(made.begin() + 1, made.end(), is_held), capacity);
  }
  EXPECT_EQ(*in_use, -1);
}

}  // namespace
}  // namespace taper::detail::cpu
