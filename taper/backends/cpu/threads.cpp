#include "taper/backends/cpu/threads.h"

#include <omp.h>

#include <atomic>

#include "taper/core/base/fail.h"

namespace taper {
namespace {

// OpenMP ends the process when the system refuses it a thread.
constexpr int max_threads = 4096;

// OpenMP's own setting is per thread, and is shared with the rest of the process.
std::atomic<int>& thread_count() {
  static std::atomic<int> count = omp_get_max_threads();
  return count;
}

}  // namespace

void set_num_threads(int count) {
  if (count < 1 || count > max_threads) {
    detail::fail<ValueError>("set_num_threads: the count is {}, but must be from 1 to {}", count,
                             max_threads);
  }
  thread_count().store(count, std::memory_order_relaxed);
}

int get_num_threads() { return thread_count().load(std::memory_order_relaxed); }

}  // namespace taper
