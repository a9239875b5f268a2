#pragma once

#include <memory>
#include <variant>
#include <vector>

#include "taper/cpu/frame.h"
#include "taper/cpu/kernel_compiler.h"
#include "taper/loop/interpreter.h"

namespace taper::detail::cpu {

/// Runs one launch of a plan.
class KernelStep {
 public:
  using Code = std::variant<std::shared_ptr<const MachineCode>, loop::Interpreter>;

  KernelStep(const schedule::Launch& launch, Code code, FrameLayout& layout);

  /// Throws if a check fails.
  void run(const Frame& frame) const;

 private:
  struct Local {
    size_t buffer = 0;  // Among the kernel's.
    size_t bytes = 0;
  };

  int choose_parts(const Frame& frame) const;
  loop::Failure run_part(std::span<void* const> buffers, std::span<const Word> parameters, int part,
                         int parts) const;

  Code code_;
  std::vector<size_t> addresses_;  // For each buffer. A local one's means nothing.
  std::vector<Local> locals_;
  std::vector<size_t> parameters_;
  std::vector<CheckThrower> throwers_;
  size_t parallel_points_;
  size_t points_;
  double work_per_point_ = 0;
};

}  // namespace taper::detail::cpu
