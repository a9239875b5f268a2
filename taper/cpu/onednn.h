#pragma once

// What the calls into oneDNN share.

#include <omp.h>

#include <oneapi/dnnl/dnnl.hpp>

#include "taper/base/fail.h"

namespace taper::detail::cpu {

/// oneDNN takes its thread count from the calling thread's OpenMP setting.
class ThreadLimit {
 public:
  explicit ThreadLimit(int threads) : previous_(omp_get_max_threads()) {
    omp_set_num_threads(threads);
  }
  ThreadLimit(const ThreadLimit&) = delete;
  ThreadLimit& operator=(const ThreadLimit&) = delete;
  ~ThreadLimit() { omp_set_num_threads(previous_); }

 private:
  int previous_;
};

/// Never destroyed, since other static objects may compute while the process ends.
inline const dnnl::engine& engine() {
  static const auto* const engine = new dnnl::engine(dnnl::engine::kind::cpu, 0);
  return *engine;
}

[[noreturn]] inline void fail_with(dnnl_status_t status) {
  if (status == dnnl_out_of_memory) fail<OutOfMemoryError>("oneDNN ran out of memory");
  fail<InternalError>("oneDNN failed with status {}", static_cast<int>(status));
}

/// Returns what `call` does, with oneDNN's exceptions turned into Taper's.
template <class Call>
auto translating_errors(const Call& call) {
  try {
    return call();
  } catch (const dnnl::error& error) {
    fail_with(error.status);
  }
}

}  // namespace taper::detail::cpu
