#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>

#include "taper/backends/cpu/threads.h"
#include "taper/core/base/export.h"
#include "taper/core/tensor/allocator.h"

namespace taper::detail::cpu {

/// The least work that is worth a task, in units of one addition on one element.
inline constexpr double work_per_task = 1 << 16;

/// How many threads are worth waking for `work`.
inline int threads_for(double work) {
  return static_cast<int>(std::clamp<double>(work / work_per_task, 1, get_num_threads()));
}

/// Calls `run(task, thread)` for each task below `count`, where `thread` is below `threads`.
///
/// Each thread starts on its own run of tasks, whose data the step before left in its cache, and
/// then steals from the others: cores differ in speed, by design or because they are shared. So
/// results must not depend on which thread runs a task, and no task may wait for another: OpenMP
/// may grant any number of threads, down to one. If tasks throw, the error of the lowest is
/// rethrown.
TAPER_API void run_tasks(int threads, int64_t count, const std::function<void(int64_t, int)>& run);

template <class Function>
void for_each_task(int threads, int64_t count, const Function& run) {
  if (threads > 1 && count > 1) return run_tasks(threads, count, std::cref(run));
  for (int64_t task = 0; task < count; ++task) run(task, 0);
}

/// Scratch memory for each thread, which shares no cache line with another's.
class ThreadScratch {
 public:
  ThreadScratch(size_t bytes, int threads) : stride_((bytes + line - 1) / line * line) {
    if (bytes > 0) memory_ = Allocation((stride_ * (threads - 1)) + bytes);
  }

  std::byte* of(int thread) const { return memory_.data() + (stride_ * thread); }

 private:
  static constexpr size_t line = 128;  // Cache lines are fetched in pairs.

  size_t stride_;
  Allocation memory_;
};

}  // namespace taper::detail::cpu
