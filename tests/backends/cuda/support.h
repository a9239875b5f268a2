#pragma once

#include <cstdlib>

#include "taper/ops/registry.h"
#include "taper/taper.h"
#include "tests/backends/cuda/simulator/control.h"
#include "tests/support/expect.h"

namespace taper::test {

inline Tensor on_gpu(const Tensor& x) { return x.to(Device::Cuda); }

/// `logcumsumexp` along the last dimension, for which a GPU has no routine.
inline Tensor running_log_sums(const Tensor& x) {
  const detail::ArgumentList arguments = {detail::Argument(x), detail::Argument(int64_t{-1})};
  return detail::dispatch(*detail::Registry::instance().find("aten::logcumsumexp"), arguments)[0];
}

/// For a test that reads the simulator's counts of a cache or a graph.
#define SKIP_UNLESS_COUNTED()                                        \
  if (simulator::control() == nullptr || detail::uses_guard_pages()) \
  GTEST_SKIP() << "needs the simulator, without guard pages"

/// The driver's calls during `work`.
template <class Work>
simulator::Counts calls_during(const Work& work) {
  simulator::Counts& counts = simulator::control()->counts;
  counts = {};
  work();
  return counts;
}

}  // namespace taper::test
