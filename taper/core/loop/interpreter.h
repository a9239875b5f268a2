#pragma once

#include <memory>
#include <span>

#include "taper/core/loop/kernel.h"
#include "taper/core/symbolic/evaluator.h"

namespace taper::detail::loop {

/// Runs a kernel one element at a time, on the calling thread. This defines what generated code
/// must compute, up to summation order and a few ulps in math functions.
class Interpreter {
 public:
  explicit Interpreter(Kernel kernel);

  /// May run on several threads. `block` is for a blocked kernel.
  Failure run(std::span<void* const> buffers, std::span<const Word> parameters,
              int64_t block = 0) const;

 private:
  struct Code;
  class Run;

  std::shared_ptr<const Code> code_;
};

}  // namespace taper::detail::loop
