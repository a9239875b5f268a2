#pragma once

#include <span>

#include "taper/core/symbolic/evaluator.h"
#include "taper/core/tensor/argument.h"

namespace taper::detail {

/// What runs a graph without control flow. Any number of threads may run it at once.
class Executable {
 public:
  Executable() = default;
  Executable(const Executable&) = delete;
  Executable& operator=(const Executable&) = delete;
  virtual ~Executable() = default;

  /// Takes real tensors with the sizes and strides of the graph's inputs, at any offset, and the
  /// values of its symbols. An input that the graph writes overlaps no other. Returns one fresh
  /// tensor per output, and leaves versions and history to the caller.
  virtual Results run(std::span<const Tensor> inputs, std::span<const Word> symbols) const = 0;
};

}  // namespace taper::detail
