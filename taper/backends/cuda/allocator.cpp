#include "taper/backends/cuda/allocator.h"

#include <algorithm>

#include "taper/backends/cuda/stream.h"
#include "taper/core/base/fail.h"

namespace taper::detail::cuda {
namespace {

constexpr size_t mebibyte = size_t{1} << 20;
constexpr size_t block_alignment = 512;
constexpr size_t page_bytes = 2 * mebibyte;
constexpr size_t largest_small_block = mebibyte;
constexpr size_t shortest_large_segment = 20 * mebibyte;
constexpr size_t largest_block = size_t{1} << 46;

size_t round_up_to(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

/// Null if the GPU has no room.
std::byte* allocate_segment(size_t bytes) {
  std::byte* segment = nullptr;
  const Status status = driver().mem_alloc(&segment, bytes);
  if (status == Status::OutOfMemory) return nullptr;
  check(status, "allocate memory");
  return segment;
}

}  // namespace

CachingAllocator& CachingAllocator::instance() {
  static CachingAllocator allocator;
  return allocator;
}

std::byte* CachingAllocator::allocate(size_t bytes) {
  gpu();  // Refuses a forked child.
  if (bytes > largest_block) fail_for_lack_of(bytes);
  bytes = std::max<size_t>(bytes, 1);
  // Tools see only the bounds of the driver's allocations, so with guard pages each block is one.
  if (!uses_guard_pages()) {
    bytes = round_up_to(bytes, block_alignment);
    const std::scoped_lock lock(mutex_);
    if (std::byte* block = take_cached(bytes)) return block;
  }
  if (std::byte* block = take_new(bytes)) return block;
  empty_cache();
  if (std::byte* block = take_new(bytes)) return block;
  fail_for_lack_of(bytes);
}

std::byte* CachingAllocator::take_cached(size_t bytes) {
  const bool is_small = bytes <= largest_small_block;
  FreeBlocks& pool = pool_of(is_small);
  const auto fit = pool.lower_bound({bytes, nullptr});
  if (fit == pool.end()) return nullptr;
  auto entry = pool.extract(fit);
  const auto [room, data] = entry.value();
  const auto block = blocks_.find(data);
  block->second.is_free = false;
  if (room > bytes) {
    block->second.bytes = bytes;
    blocks_.emplace_hint(std::next(block), data + bytes,
                         Block{.bytes = room - bytes, .is_free = true, .is_small = is_small});
    entry.value() = {room - bytes, data + bytes};
    pool.insert(std::move(entry));
  }
  stats_.cached_bytes -= static_cast<int64_t>(bytes);
  stats_.in_use_bytes += static_cast<int64_t>(bytes);
  stats_.peak_in_use_bytes = std::max(stats_.peak_in_use_bytes, stats_.in_use_bytes);
  return data;
}

std::byte* CachingAllocator::take_new(size_t bytes) {
  constexpr int64_t cache_allowance = 256 * mebibyte;
  const StreamLock stream;
  // Sizes that keep growing would otherwise fill the GPU, which others may share, with segments.
  if (const MemoryStats now = stats();
      now.cached_bytes > std::max(2 * now.peak_in_use_bytes, cache_allowance) ||
      (uses_guard_pages() && now.cached_bytes > 0)) {
    empty_cache();
  }
  const bool is_small = bytes <= largest_small_block;
  const size_t least = uses_guard_pages() ? bytes : round_up_to(bytes, page_bytes);
  size_t room = is_small || uses_guard_pages() ? least : std::max(least, shortest_large_segment);
  std::byte* segment = allocate_segment(room);
  if (segment == nullptr && room > least) segment = allocate_segment(room = least);
  if (segment == nullptr) return nullptr;

  const std::scoped_lock lock(mutex_);
  blocks_[segment] = {.bytes = room, .is_free = true, .starts_segment = true, .is_small = is_small};
  pool_of(is_small).emplace(room, segment);
  stats_.cached_bytes += static_cast<int64_t>(room);
  ++stats_.system_allocations;
  return take_cached(bytes);
}

void CachingAllocator::deallocate(std::byte* data) noexcept {
  if (is_forked_child()) return;
  const std::scoped_lock lock(mutex_);
  auto block = blocks_.find(data);
  stats_.in_use_bytes -= static_cast<int64_t>(block->second.bytes);
  stats_.cached_bytes += static_cast<int64_t>(block->second.bytes);
  block->second.is_free = true;
  FreeBlocks& pool = pool_of(block->second.is_small);
  if (const auto next = std::next(block);
      next != blocks_.end() && next->second.is_free && !next->second.starts_segment) {
    pool.erase({next->second.bytes, next->first});
    join_next(block);
  }
  if (!block->second.starts_segment && std::prev(block)->second.is_free) {
    --block;
    pool.erase({block->second.bytes, block->first});
    join_next(block);
  }
  pool.emplace(block->second.bytes, block->first);
}

void CachingAllocator::join_next(Blocks::iterator block) {
  const auto next = std::next(block);
  block->second.bytes += next->second.bytes;
  blocks_.erase(next);
}

MemoryStats CachingAllocator::stats() {
  if (is_forked_child()) return {};
  const std::scoped_lock lock(mutex_);
  return stats_;
}

void CachingAllocator::empty_cache() {
  if (stats().cached_bytes == 0) return;
  const StreamLock stream;
  Stream::of(stream).drain();
  const std::scoped_lock lock(mutex_);
  for (FreeBlocks* pool : {&small_, &large_}) {
    for (auto entry = pool->begin(); entry != pool->end();) {
      const auto [bytes, data] = *entry;
      const auto block = blocks_.find(data);
      const auto next = std::next(block);
      if (!block->second.starts_segment ||
          (next != blocks_.end() && !next->second.starts_segment)) {
        ++entry;
        continue;
      }
      check(driver().mem_free(data), "free memory");
      stats_.cached_bytes -= static_cast<int64_t>(bytes);
      blocks_.erase(block);
      entry = pool->erase(entry);
    }
  }
}

void CachingAllocator::fail_for_lack_of(size_t bytes) {
  const ContextScope context;
  size_t free = 0;
  size_t total = 0;
  check(driver().mem_get_info(&free, &total), "count its memory");
  const MemoryStats now = stats();
  fail<OutOfMemoryError>(
      "out of memory on cuda: cannot allocate {} bytes. Of the GPU's {} MiB, {} are free, Taper "
      "uses {}, and {} more lie between its blocks.",
      bytes, total / mebibyte, free / mebibyte, now.in_use_bytes / mebibyte,
      now.cached_bytes / mebibyte);
}

}  // namespace taper::detail::cuda
