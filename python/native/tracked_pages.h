#pragma once

#include <cstdint>
#include <memory>

namespace taper::python {

/// Pages of memory whose writes Linux notes, whoever in the process makes them and however.
///
/// This is userfaultfd's asynchronous write protection. The kernel lifts it by itself at the first
/// write to a page, so no signal or thread is involved, and system calls write there as ever.
/// Use these objects only with the GIL.
class TrackedPages {
 public:
  static uintptr_t page_size();

  /// Null before Linux 6.7, where userfaultfd is forbidden, and for memory that other processes
  /// can write. Both addresses are those of pages.
  static std::unique_ptr<TrackedPages> track(uintptr_t begin, uintptr_t end);

  TrackedPages(uintptr_t begin, uintptr_t end);
  TrackedPages(const TrackedPages&) = delete;
  TrackedPages& operator=(const TrackedPages&) = delete;
  ~TrackedPages();

  /// Since `track`. Also true once the kernel cannot tell, as in the child of a fork.
  bool may_be_written();

 private:
  bool overlaps(const TrackedPages& other) const {
    return begin_ < other.end_ && other.begin_ < end_;
  }

  uintptr_t begin_;
  uintptr_t end_;
  bool may_be_written_ = false;
};

}  // namespace taper::python
