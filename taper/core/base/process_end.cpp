#include "taper/core/base/process_end.h"

#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <utility>

namespace taper::detail {
namespace {

std::atomic<bool> has_begun_to_end = false;

}  // namespace

void watch_for_process_end() {
  thread_local bool is_watching = false;
  if (std::exchange(is_watching, true)) return;
  if (gettid() == getpid()) {
    // `exit` destroys its thread's objects before all static ones.
    struct MainThreadEnd {
      ~MainThreadEnd() { has_begun_to_end = true; }
    };
    thread_local const MainThreadEnd end;
  }
  // This precedes every destructor that is registered by now, whichever thread calls `exit`. It is
  // not `atexit`, which does nothing in this library: see static_objects.cpp.
  [[maybe_unused]] static const int handler =
      on_exit([](int, void*) { has_begun_to_end = true; }, nullptr);
}

bool is_process_ending() { return has_begun_to_end.load(std::memory_order_relaxed); }

}  // namespace taper::detail
