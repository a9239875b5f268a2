#include "taper/backends/cpu/parallel.h"

#include <omp.h>

#include <array>
#include <atomic>
#include <exception>

#include "taper/core/base/float_environment.h"
#include "taper/core/base/small_vector.h"

namespace taper::detail::cpu {

void run_tasks(int threads, int64_t count, const std::function<void(int64_t, int)>& run) {
  // Padded, so that no two counters share a pair of cache lines.
  struct Run {
    int64_t next = 0;
    int64_t end = 0;
    std::array<int64_t, 14> padding = {};
  };
  threads = static_cast<int>(std::min<int64_t>(threads, count));
  SmallVector<Run, 64> runs;
  for (int64_t i = 0; i < threads; ++i)
    runs.push_back({count * i / threads, count * (i + 1) / threads});

  std::exception_ptr error;
  int64_t failed_task = count;
#pragma omp parallel num_threads(threads)
  {
    const DefaultFloatEnvironment environment;  // The host's own regions use these threads too.
    const int thread = omp_get_thread_num();
    for (int turn = 0; turn < threads; ++turn) {
      Run& tasks = runs[(thread + turn) % threads];
      const std::atomic_ref next(tasks.next);
      while (next.load(std::memory_order_relaxed) < tasks.end) {
        const int64_t task = next.fetch_add(1, std::memory_order_relaxed);
        try {
          if (task < tasks.end) run(task, thread);
        } catch (...) {
#pragma omp critical(taper_parallel_error)
          if (task < failed_task) {
            failed_task = task;
            error = std::current_exception();
          }
        }
      }
    }
  }
  if (error) std::rethrow_exception(error);
}

}  // namespace taper::detail::cpu
