#pragma once

#include <memory>
#include <variant>
#include <vector>

#include "taper/cpu/frame.h"
#include "taper/cpu/kernel_compiler.h"
#include "taper/cpu/parallel.h"
#include "taper/loop/interpreter.h"

namespace taper::detail::cpu {

/// Runs one launch of a plan.
class KernelStep {
 public:
  using Code = std::variant<std::shared_ptr<const MachineCode>, loop::Interpreter>;

  KernelStep(const schedule::Launch& launch, Code code, FrameLayout& layout);

  /// Throws if a check fails.
  void run(const Frame& frame) const;

  /// In the units of `work_per_task`.
  double work(const Frame& frame) const {
    return static_cast<double>(frame.slots[points_]) * work_per_point_;
  }
  /// How many tasks it is worth. Zero if it has nothing to do.
  int choose_parts(const Frame& frame) const;
  /// `locals` has the memory of each local buffer.
  void run_part(const Frame& frame, int part, int parts, std::span<const ThreadScratch> locals = {},
                int thread = 0) const;

 private:
  struct Local {
    size_t buffer = 0;  // Among the kernel's.
    size_t bytes = 0;
  };

  Code code_;
  // What a launch reads lies in the step itself, since the kernels before it empty the caches.
  KernelEntry entry_ = nullptr;       // Null for the interpreter.
  SmallVector<size_t, 4> addresses_;  // For each buffer. A local one's means nothing.
  SmallVector<size_t, 8> parameters_;
  std::vector<Local> locals_;
  std::vector<CheckThrower> throwers_;
  size_t parallel_points_;
  size_t points_;
  double work_per_point_ = 0;
};

/// Runs the launches that store the pieces of one buffer, as those of `cat`. The threads start
/// once, and share out pieces that alone would be too small for them.
struct PiecewiseStep {
  std::vector<KernelStep> pieces;

  void run(const Frame& frame) const;
};

}  // namespace taper::detail::cpu
