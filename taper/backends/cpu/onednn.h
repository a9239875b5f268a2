#pragma once

// What the calls into oneDNN share.

#include <omp.h>

#include <oneapi/dnnl/dnnl.hpp>
#include <unordered_map>

#include "taper/core/base/fail.h"
#include "taper/core/base/mutex.h"
#include "taper/core/base/process_end.h"
#include "taper/core/tensor/allocator.h"

namespace taper::detail::cpu {

inline const dnnl::engine& engine() {
  static const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  return engine;
}

[[noreturn]] inline void fail_with(dnnl_status_t status) {
  if (status == dnnl_out_of_memory) fail<OutOfMemoryError>("oneDNN ran out of memory");
  fail<InternalError>("oneDNN failed with status {}", static_cast<int>(status));
}

inline void check_status(dnnl_status_t status) {
  if (status != dnnl_success) fail_with(status);
}

/// Returns what `call` does, with oneDNN kept on this thread and its exceptions turned into
/// Taper's. Every use of oneDNN goes through this.
///
/// oneDNN divides its work for the threads that it asks OpenMP for. If it is granted fewer, it
/// leaves their shares undone, or waits for them forever. So Taper shares out the work itself.
template <class Call>
auto call_onednn(const Call& call) {
  // oneDNN takes its thread count from this setting, which each thread has for itself.
  struct OneThread {
    OneThread() { omp_set_num_threads(1); }
    OneThread(const OneThread&) = delete;
    OneThread& operator=(const OneThread&) = delete;
    ~OneThread() { omp_set_num_threads(previous); }

    int previous = omp_get_max_threads();
  };
  const OneThread scope;
  const ForkBlocker no_fork;
  watch_for_process_end();
  try {
    return call();
  } catch (const dnnl::error& error) {
    fail_with(error.status);
  }
}

/// A primitive's own scratch memory would keep threads from running it at once.
inline dnnl::primitive_attr shareable() {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return attributes;
}

/// A `shareable` primitive, which any number of threads may run at once.
class SharedPrimitive {
 public:
  using Bindings = std::unordered_map<int, dnnl::memory>;

  explicit SharedPrimitive(const dnnl::primitive_desc_base& description)
      : primitive_(description.get()), scratch_(description.scratchpad_desc()) {}

  void run(dnnl::stream& stream, Bindings bindings) const {
    Allocation scratch;
    if (scratch_.get_size() > 0) {
      scratch = Allocation(scratch_.get_size());
      bindings.emplace(DNNL_ARG_SCRATCHPAD, dnnl::memory(scratch_, engine(), scratch.data()));
    }
    primitive_.execute(stream, bindings);
    stream.wait();
  }

 private:
  dnnl::primitive primitive_;
  dnnl::memory::desc scratch_;
};

}  // namespace taper::detail::cpu
