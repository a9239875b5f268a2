#pragma once

#include <array>

#include "taper/backends/cuda/failure_log.h"
#include "taper/backends/cuda/launch.h"

namespace taper::detail::cuda {

/// The one stream on which all of Taper's work runs in order, with its copies and waits.
class Stream {
 public:
  /// Use the result only while the lock is held.
  static Stream& of(const StreamLock& lock);

  StreamHandle handle() const { return handle_; }
  FailureLog& failures() { return failures_; }

  /// The host's memory may be changed on return.
  void upload(std::byte* to, const std::byte* from, size_t bytes);
  /// Waits, and leaves the host's memory as it is if that throws.
  void download(std::byte* to, const std::byte* from, size_t bytes);

  /// Waits for all work, and throws the error of a failed check. See `FailureLog::report`.
  void wait(int64_t running_tag = 0);
  /// Leaves such an error to the next `wait`.
  void drain();

 private:
  static constexpr size_t half_bytes = size_t{2} << 20;

  Stream();

  /// Room in the pinned buffer that no copy under way still reads.
  std::byte* stage(size_t bytes);

  StreamHandle handle_ = nullptr;
  FailureLog failures_;
  // The host fills one half of the pinned buffer while the GPU reads the other.
  std::byte* pinned_ = nullptr;
  std::array<EventHandle, 2> half_is_read_ = {};
  std::array<bool, 2> half_is_busy_ = {};
  size_t half_ = 0;
  size_t staged_bytes_ = 0;
};

}  // namespace taper::detail::cuda
