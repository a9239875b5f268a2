#pragma once

#include <memory>
#include <vector>

#include "taper/runtime/executable.h"
#include "taper/runtime/frozen_input.h"

namespace taper::detail::runtime {

/// Keeps what a program computes from frozen inputs alone, until one of those changes.
class FoldedValues {
 public:
  /// `graph` takes the inputs at `positions`, and no symbols.
  FoldedValues(std::unique_ptr<Executable> graph, std::vector<size_t> positions);

  /// `inputs` are all of the program's.
  Results get(std::span<const Tensor> inputs);

 private:
  std::unique_ptr<Executable> graph_;
  std::vector<size_t> positions_;

  Mutex mutex_;
  std::vector<FrozenState> states_;
  Results values_;
};

}  // namespace taper::detail::runtime
