#pragma once

#include <cstddef>
#include <map>
#include <mutex>
#include <set>

#include "taper/core/tensor/allocator.h"

namespace taper::detail::cuda {

/// Cuts blocks out of large segments of device memory, and joins them again when they are freed.
/// All work is on one stream, so a freed block can be reused at once.
///
/// A request gets the smallest block that fits, and the lowest of those. The choice depends only on
/// what is free, so a loop soon repeats its addresses, and its CUDA graph needs no updates.
class CachingAllocator {
 public:
  static CachingAllocator& instance();

  std::byte* allocate(size_t bytes);
  void deallocate(std::byte* data) noexcept;

  MemoryStats stats();
  /// Gives back the segments that are wholly free.
  void empty_cache();

 private:
  struct Block {
    size_t bytes = 0;
    bool is_free = false;
    bool starts_segment = false;
    /// Small blocks have segments of their own, so that they never pin down a large one.
    bool is_small = false;
  };
  using Blocks = std::map<std::byte*, Block>;
  using FreeBlocks = std::set<std::pair<size_t, std::byte*>>;

  CachingAllocator() = default;

  FreeBlocks& pool_of(bool is_small) { return is_small ? small_ : large_; }
  std::byte* take_cached(size_t bytes);
  std::byte* take_new(size_t bytes);
  void join_next(Blocks::iterator block);
  [[noreturn]] void fail_for_lack_of(size_t bytes);

  std::mutex mutex_;  // Never held while a StreamLock is taken.
  Blocks blocks_;
  FreeBlocks small_;
  FreeBlocks large_;
  MemoryStats stats_;
};

}  // namespace taper::detail::cuda
