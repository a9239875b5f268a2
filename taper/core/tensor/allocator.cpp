#include "taper/core/tensor/allocator.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <mutex>
#include <string_view>
#include <utility>

#include "taper/core/base/fail.h"
#include "taper/core/base/mutex.h"

namespace taper {
namespace {

constexpr size_t alignment = 64;
constexpr size_t huge_page = size_t{2} << 20;
constexpr size_t largest_request = size_t{1} << 46;
/// The cache may hold this much even while little has been in use.
constexpr int64_t cache_allowance = int64_t{64} << 20;

[[noreturn]] void out_of_memory(size_t bytes) {
  detail::fail<OutOfMemoryError>("out of memory: cannot allocate {} bytes", bytes);
}

/// Four classes per doubling, so a block is at most a quarter larger than asked for.
struct SizeClass {
  size_t index;
  size_t bytes;

  explicit SizeClass(size_t request) {
    const size_t last_byte = std::max(request, alignment) - 1;
    const int shift = std::bit_width(last_byte) - 3;
    const size_t quarters = last_byte >> shift;  // From 4 to 7.
    index = (static_cast<size_t>(shift) * 4) + quarters - 4;
    bytes = (quarters + 1) << shift;
  }
};

class Cache {
 public:
  static Cache& instance() {
    static Cache cache;
    return cache;
  }

  void* take(size_t request) {
    const SizeClass size(request);
    const auto bytes = static_cast<int64_t>(size.bytes);
    const std::scoped_lock lock(mutex_);
    void* block = free_[size.index];
    if (block != nullptr) {
      free_[size.index] = free_[size.index]->next;
      stats_.cached_bytes -= bytes;
    } else {
      // Sizes that keep changing would otherwise strand blocks in every class.
      if (stats_.cached_bytes > std::max(2 * stats_.peak_in_use_bytes, cache_allowance)) flush();
      block = ask_system(size.bytes);
    }
    stats_.in_use_bytes += bytes;
    stats_.peak_in_use_bytes = std::max(stats_.peak_in_use_bytes, stats_.in_use_bytes);
    return block;
  }

  void give(void* block, size_t request) {
    const SizeClass size(request);
    const std::scoped_lock lock(mutex_);
    free_[size.index] = new (block) FreeBlock{free_[size.index]};
    stats_.in_use_bytes -= static_cast<int64_t>(size.bytes);
    stats_.cached_bytes += static_cast<int64_t>(size.bytes);
  }

  void empty() {
    const std::scoped_lock lock(mutex_);
    flush();
  }

  MemoryStats stats() {
    const std::scoped_lock lock(mutex_);
    return stats_;
  }

 private:
  struct FreeBlock {
    FreeBlock* next;
  };

  Cache() { detail::lock_during_fork(mutex_); }

  void* ask_system(size_t bytes) {
    const size_t boundary = bytes >= huge_page ? huge_page : alignment;
    void* block = nullptr;
    if (posix_memalign(&block, boundary, bytes) != 0) {
      flush();
      if (posix_memalign(&block, boundary, bytes) != 0) out_of_memory(bytes);
    }
    if (bytes >= huge_page) madvise(block, bytes, MADV_HUGEPAGE);
    ++stats_.system_allocations;
    return block;
  }

  void flush() {
    for (FreeBlock*& head : free_) {
      while (head != nullptr) std::free(std::exchange(head, head->next));
    }
    stats_.cached_bytes = 0;
  }

  std::mutex mutex_;
  std::array<FreeBlock*, size_t{4} * std::bit_width(largest_request)> free_ = {};
  MemoryStats stats_;
};

/// The pages of a guarded allocation: one forbidden page on each side of the data.
struct GuardedPages {
  size_t page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  size_t usable;

  explicit GuardedPages(size_t bytes) : usable((bytes + page - 1) / page * page) {}
  size_t total() const { return usable + (2 * page); }
};

std::byte* map_guarded(size_t bytes) {
  const GuardedPages pages(bytes);
  void* mapping = mmap(nullptr, pages.total(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) out_of_memory(bytes);
  std::byte* first = static_cast<std::byte*>(mapping) + pages.page;
  if (mprotect(first, pages.usable, PROT_READ | PROT_WRITE) != 0) {
    munmap(mapping, pages.total());
    out_of_memory(bytes);
  }
  return first + pages.usable - bytes;
}

void unmap_guarded(std::byte* data, size_t bytes) {
  const GuardedPages pages(bytes);
  munmap(data + bytes - pages.usable - pages.page, pages.total());
}

}  // namespace

MemoryStats memory_stats() { return Cache::instance().stats(); }

void empty_cache() { Cache::instance().empty(); }

namespace detail {

bool uses_guard_pages() {
  static const bool enabled = [] {
    const char* value = std::getenv("TAPER_GUARD_PAGES");
    return value != nullptr && std::string_view(value) == "1";
  }();
  return enabled;
}

std::byte* allocate_on_host(size_t bytes) {
  if (bytes > largest_request) out_of_memory(bytes);
  return uses_guard_pages() ? map_guarded(bytes)
                            : static_cast<std::byte*>(Cache::instance().take(bytes));
}

void free_on_host(std::byte* data, size_t bytes) noexcept {
  if (uses_guard_pages()) return unmap_guarded(data, bytes);
  Cache::instance().give(data, bytes);
}

void copy_bytes(DeviceAddress to, DeviceAddress from, size_t bytes) {
  if (bytes == 0) return;
  const CopyKind kind = to.device == from.device   ? CopyKind::WithinDevice
                        : to.device == Device::Cpu ? CopyKind::ToHost
                                                   : CopyKind::ToDevice;
  memory_of(kind == CopyKind::ToHost ? from.device : to.device)
      .copy(to.address, from.address, bytes, kind);
}

// Small eager calls notice even a virtual call, so the CPU's allocator is called directly.
Allocation::Allocation(size_t bytes, Device device)
    : data_(device == Device::Cpu ? allocate_on_host(bytes) : memory_of(device).allocate(bytes)),
      size_(bytes),
      device_(device) {}

Allocation::Allocation(Allocation&& other) noexcept
    : data_(std::exchange(other.data_, nullptr)),
      size_(std::exchange(other.size_, 0)),
      device_(other.device_) {}

Allocation& Allocation::operator=(Allocation&& other) noexcept {
  Allocation taken(std::move(other));
  std::swap(data_, taken.data_);
  std::swap(size_, taken.size_);
  std::swap(device_, taken.device_);
  return *this;
}

Allocation::~Allocation() {
  if (data_ == nullptr) return;
  if (device_ == Device::Cpu) {
    free_on_host(data_, size_);
  } else {
    memory_of(device_).deallocate(data_, size_);
  }
}

}  // namespace detail
}  // namespace taper
