#pragma once

#include <omp.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <exception>

#include "taper/cpu/threads.h"
#include "taper/tensor/allocator.h"

namespace taper::detail::cpu {

/// How many threads are worth waking for `work`, in units of one addition on one element.
inline int threads_for(double work) {
  constexpr double work_per_thread = 1 << 16;
  return static_cast<int>(std::clamp<double>(work / work_per_thread, 1, get_num_threads()));
}

/// Calls `run(part, parts)` once on each of at most `threads` threads. If any throw, the exception
/// of the lowest part is thrown on the calling thread.
template <class Function>
void run_in_parts(int threads, const Function& run) {
  if (threads <= 1) {
    run(0, 1);
    return;
  }
  std::exception_ptr error;
  int failed_part = threads;
#pragma omp parallel num_threads(threads)
  {
    const int part = omp_get_thread_num();
    try {
      run(part, omp_get_num_threads());
    } catch (...) {
#pragma omp critical(taper_parallel_error)
      if (part < failed_part) {
        failed_part = part;
        error = std::current_exception();
      }
    }
  }
  if (error) std::rethrow_exception(error);
}

/// Scratch memory for each part, which shares no cache line with another's.
class PartScratch {
 public:
  PartScratch(size_t bytes, int parts) : stride_((bytes + line - 1) / line * line) {
    if (bytes > 0) memory_ = Allocation((stride_ * (parts - 1)) + bytes);
  }

  std::byte* of(int part) const { return memory_.data() + (stride_ * part); }

 private:
  static constexpr size_t line = 128;  // Cache lines are fetched in pairs.

  size_t stride_;
  Allocation memory_;
};

}  // namespace taper::detail::cpu
