#pragma once

// How a compiled program learns that a C++ object which its trace read has since been assigned to
// or destroyed. See captured_variables.h.

#include <atomic>
#include <cstdint>
#include <memory>

#include "taper/core/base/export.h"

TAPER_API_BEGIN

namespace taper::detail {

struct Watch;

/// How many threads are tracing for `compile`. While none is, objects skip all that follows.
extern std::atomic<int> watching_threads;

inline bool is_anyone_watching() { return watching_threads.load(std::memory_order_relaxed) != 0; }

/// A member through which programs watch its owner. Destroying it, assigning to it or moving from
/// it ends the watch.
class Watchable {
 public:
  Watchable() noexcept {
    if (is_anyone_watching()) [[unlikely]]
      note_birth();
  }
  /// For an owner that calls `note_birth` itself.
  struct Unborn {};
  explicit Watchable(Unborn /*tag*/) noexcept {}
  Watchable(const Watchable& /*other*/) noexcept : Watchable() {}
  Watchable(Watchable&& other) noexcept : Watchable() { other.end(); }
  Watchable& operator=(const Watchable& other) noexcept {
    if (this != &other) end();
    return *this;
  }
  Watchable& operator=(Watchable&& other) noexcept {
    end();
    other.end();
    return *this;
  }
  ~Watchable() { end(); }

  bool is_watched() const { return (state_.load(std::memory_order_acquire) & watched_bit) != 0; }
  /// Starts a watch, or returns the one that has been started.
  std::shared_ptr<Watch> watch() const;
  void note_birth() noexcept;
  /// Whether a thread made it while tracing, in trace number `first` or a later one.
  bool was_born_since(uint64_t first) const;

 private:
  static constexpr uintptr_t watched_bit = 1;

  void end() noexcept {
    if (is_watched()) [[unlikely]]
      end_watch();
  }
  void end_watch() noexcept;

  /// The address of the watch plus `watched_bit`, or twice the number of the trace that made this.
  mutable std::atomic<uintptr_t> state_ = 0;
};

}  // namespace taper::detail

TAPER_API_END
