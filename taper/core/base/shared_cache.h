#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <unordered_map>

#include "taper/core/base/hash.h"
#include "taper/core/base/mutex.h"
#include "taper/core/base/small_vector.h"

namespace taper::detail {

using CacheKey = SmallVector<int64_t, 48>;

/// A cache of immutable values that any thread may use. When it is full it is cleared. Unlike LRU
/// eviction, that needs no write on a hit.
template <class Value>
class SharedCache {
 public:
  explicit SharedCache(size_t capacity) : capacity_(capacity) {}

  /// `make` returns a shared_ptr. It runs unlocked, so threads that miss at once each run it.
  template <class Make>
  std::shared_ptr<const Value> find_or_make(const CacheKey& key, const Make& make) {
    const ForkBlocker no_fork;
    {
      const std::shared_lock lock(mutex_);
      if (const auto found = values_.find(key); found != values_.end()) return found->second;
    }
    std::shared_ptr<const Value> value = make();
    const std::unique_lock lock(mutex_);
    if (values_.size() >= capacity_) values_.clear();
    return values_.try_emplace(key, std::move(value)).first->second;
  }

 private:
  struct Hash {
    size_t operator()(const CacheKey& key) const {
      size_t seed = 0;
      for (const int64_t word : key) seed = hash_combine(seed, word);
      return seed;
    }
  };

  size_t capacity_;
  std::shared_mutex mutex_;
  std::unordered_map<CacheKey, std::shared_ptr<const Value>, Hash> values_;
};

}  // namespace taper::detail
