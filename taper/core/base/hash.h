#pragma once

#include <cstddef>
#include <cstdint>

namespace taper::detail {

/// Folds `value` into a running hash, for in-memory tables.
constexpr size_t hash_combine(size_t seed, uint64_t value) {
  const uint64_t product = (seed ^ value) * 0x9e3779b97f4a7c15ULL;
  return product ^ (product >> 29);
}

}  // namespace taper::detail
