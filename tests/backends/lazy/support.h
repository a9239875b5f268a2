#pragma once

#include "taper/backends/lazy/lazy.h"
#include "taper/ops/ops.h"
#include "tests/support/expect.h"

namespace taper::test {

/// Starts each test with no programs, and counts from there.
class Lazy : public ::testing::Test {
 protected:
  Lazy() { restart(); }

  void restart(const lazy::Options& options = {}) {
    lazy::configure(options);
    start_ = lazy::counters();
  }

  lazy::Counters counted() const {
    const lazy::Counters now = lazy::counters();
    return {now.compilations - start_.compilations, now.cache_hits - start_.cache_hits,
            now.fallbacks - start_.fallbacks, now.donated_buffers - start_.donated_buffers,
            now.pending_operators};
  }

  int64_t steps() const { return counted().compilations + counted().cache_hits; }

  static Tensor on_lazy(const std::vector<Scalar>& values) {
    return tensor(values).to(Device::Lazy);
  }

 private:
  lazy::Counters start_;
};

}  // namespace taper::test
