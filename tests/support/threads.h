#pragma once

#include <omp.h>

#include "taper/backends/cpu/threads.h"

namespace taper::test {

/// How many of the threads that Taper asks for OpenMP gives it. It gives one inside a parallel
/// region of the host, and may under OMP_DYNAMIC and OMP_THREAD_LIMIT.
enum class Granted : bool { All, One };

/// Sets the threads until the end of the scope.
class ScopedThreads {
 public:
  explicit ScopedThreads(int count, Granted granted = Granted::All) {
    set_num_threads(count);
    omp_set_max_active_levels(granted == Granted::All ? 1 : 0);
  }
  ScopedThreads(const ScopedThreads&) = delete;
  ScopedThreads& operator=(const ScopedThreads&) = delete;
  ~ScopedThreads() {
    set_num_threads(count_);
    omp_set_max_active_levels(levels_);
  }

 private:
  int count_ = get_num_threads();
  int levels_ = omp_get_max_active_levels();
};

}  // namespace taper::test
