#include "taper/base/process_end.h"

#include <atomic>
#include <cstdlib>

namespace taper::detail {
namespace {

std::atomic<bool> has_begun_to_end = false;

}  // namespace

// Exit handlers and destructors run newest first, so this one precedes all that came before it.
void note_foreign_statics() {
  constexpr int most_handlers = 4096;  // Each takes memory for good.
  static std::atomic<int> handlers = 0;
  if (handlers >= most_handlers) return;
  ++handlers;
  // Not `atexit`, which does nothing in this library. See static_objects.cpp.
  on_exit([](int, void*) { has_begun_to_end = true; }, nullptr);
}

bool is_process_ending() { return has_begun_to_end.load(std::memory_order_relaxed); }

}  // namespace taper::detail
