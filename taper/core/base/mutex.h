#pragma once

// Locks that a forked child never inherits in the locked state. The child has none of its parent's
// other threads, so nobody would unlock them.

#include <mutex>

namespace taper::detail {

/// While one exists, `fork` in another thread waits. Make one around each call into a library that
/// has locks of its own.
class ForkBlocker {
 public:
  ForkBlocker() { begin(); }
  ForkBlocker(const ForkBlocker&) = delete;
  ForkBlocker& operator=(const ForkBlocker&) = delete;
  ~ForkBlocker() { end(); }

  /// For a stretch of code that is not one scope. Calls nest.
  static void begin() noexcept;
  static void end() noexcept;
};

/// A mutex that blocks `fork` while it is held.
class Mutex {
 public:
  void lock();
  void unlock() noexcept;

 private:
  std::mutex mutex_;
};

/// Makes `fork` itself take `mutex`, which is cheaper for a lock on every call's path. Its holder
/// must take no other lock, and it must never be destroyed.
void lock_during_fork(std::mutex& mutex);

}  // namespace taper::detail
