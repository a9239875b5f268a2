// What the entry points share. Their names and signatures are those of `cuda.h`.
#pragma once

#include <mutex>

#include "tests/backends/cuda/simulator/driver/context.h"

#define SIMULATOR_ENTRY extern "C" [[gnu::visibility("default")]] Result

namespace simulator {

struct Driver {
  std::mutex mutex;
  Control control;
  bool is_initialized = false;
  int references = 0;
  std::unique_ptr<Context> context;  ///< Null while it is not active.
};

Driver& driver();

/// Runs `body` alone, and turns its `Failure` into a result.
Result enter(const std::function<void()>& body);
/// The same, once `cuInit` has been called.
Result enter_driver(const std::function<void(Driver&)>& body);
/// The same, if this thread has a current context and its device has not faulted.
Result enter_context(const std::function<void(Context&)>& body);

/// This thread's contexts. A `CUcontext` is the driver's address, which a reset does not change.
std::vector<Driver*>& context_stack();

/// The place for a result.
template <typename T>
T& out(T* pointer) {
  if (!pointer) fail(Result::InvalidValue, "a pointer is null");
  return *pointer;
}

/// `CUDA_KERNEL_NODE_PARAMS`.
struct LaunchParameters {
  Function* function;
  Dim3 grid, block;
  unsigned dynamic_shared_bytes;
  void** parameters;
  void** extra;
};

/// Checks the device's limits, and copies the kernel's arguments.
Launch make_launch(Context& context, const LaunchParameters& given);

}  // namespace simulator
