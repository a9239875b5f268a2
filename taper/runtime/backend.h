#pragma once

// All that Taper needs of a device. Eager calls, compiled programs, autograd and the rest follow
// from it. To add one, implement Backend and call `register_backend` (compiler/aot/eager.h).

#include <functional>
#include <memory>
#include <span>

#include "taper/runtime/compiled_graph.h"
#include "taper/runtime/frame.h"
#include "taper/runtime/library.h"
#include "taper/runtime/target_info.h"

namespace taper::detail {

namespace schedule {
struct Launch;
struct Plan;
}  // namespace schedule

/// Launches that become one KernelStep.
using LaunchGroup = std::vector<const schedule::Launch*>;

/// What a device makes of a LaunchGroup.
struct KernelCode {
  /// Bytes that only the device's `load` reads, in this process or another.
  std::vector<std::string> code;
  /// Any expressions of the plan's symbols that a run needs beyond the launches' own.
  std::vector<Scalar> sizes;
};

/// A KernelStep, ready to run on any number of threads at once.
class LoadedKernel {
 public:
  LoadedKernel() = default;
  LoadedKernel(const LoadedKernel&) = delete;
  LoadedKernel& operator=(const LoadedKernel&) = delete;
  virtual ~LoadedKernel() = default;

  /// A failed check throws its CheckError, here or from the next call that waits for the device.
  /// For an eager call it throws here.
  virtual void run(const runtime::Frame& frame) const = 0;
};

/// Wraps all the steps of each run of one graph, for example to record and replay them.
class StepRunner {
 public:
  StepRunner() = default;
  StepRunner(const StepRunner&) = delete;
  StepRunner& operator=(const StepRunner&) = delete;
  virtual ~StepRunner() = default;

  /// Runs the steps from `first` up to `end` on the frame.
  using RunSteps = std::function<void(size_t first, size_t end)>;

  /// Must have the effect of running all steps. Threads may call it at once.
  virtual void run(runtime::Frame& frame, const RunSteps& run_steps) = 0;
};

/// A device. Any thread may call it. It runs its work in the order in which it was given, and may
/// do so later: memory that is freed meanwhile is reused only by later work.
class Backend : public DeviceMemory {
 public:
  virtual const TargetInfo& target() const = 0;

  /// Null if the device has no routine for the operator.
  virtual const Library* find_library(const Operator& op) const = 0;

  /// Compiles each group of a plan's launches.
  virtual std::vector<KernelCode> generate(const schedule::Plan& plan,
                                           std::span<const LaunchGroup> groups) = 0;
  /// `step` outlives the result.
  virtual std::unique_ptr<LoadedKernel> load(const runtime::KernelStep& step) = 0;

  /// Null if the steps just run in turn. `graph` outlives the result.
  virtual std::unique_ptr<StepRunner> make_runner(const runtime::CompiledGraph& /*graph*/) {
    return nullptr;
  }

  /// The library that takes this call, or null.
  const Library* library_for(const Operator& op, Arguments arguments) const {
    const Library* library = find_library(op);
    return library != nullptr && library->takes(arguments) ? library : nullptr;
  }
};

/// Throws DeviceError for a device that has none, as the lazy one.
inline Backend& backend_of(Device device) { return static_cast<Backend&>(memory_of(device)); }

}  // namespace taper::detail
