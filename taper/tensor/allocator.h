#pragma once

#include <cstddef>
#include <cstdint>

namespace taper {

struct MemoryStats {
  int64_t in_use_bytes = 0;
  int64_t peak_in_use_bytes = 0;
  /// Freed, and kept for reuse.
  int64_t cached_bytes = 0;
  /// How often the cache had to ask the system. Constant in a steady loop.
  int64_t system_allocations = 0;
};

MemoryStats memory_stats();

/// Gives cached memory back to the system.
void empty_cache();

namespace detail {

/// Uninitialized memory from the caching allocator, aligned for any vector.
class Allocation {
 public:
  Allocation() = default;
  /// Throws OutOfMemoryError.
  explicit Allocation(size_t bytes);
  Allocation(Allocation&& other) noexcept;
  Allocation& operator=(Allocation&& other) noexcept;
  ~Allocation();

  std::byte* data() const { return data_; }
  size_t size() const { return size_; }

 private:
  std::byte* data_ = nullptr;
  size_t size_ = 0;
};

/// With TAPER_GUARD_PAGES=1, each allocation ends exactly at a page that cannot be touched, and is
/// aligned only as far as its size is. Sanitizers cannot see into generated code; this can.
bool uses_guard_pages();

}  // namespace detail
}  // namespace taper
