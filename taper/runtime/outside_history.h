#pragma once

#include <span>
#include <vector>

#include "taper/core/tensor/tensor.h"

namespace taper::detail::runtime {

/// A `grad()` inside a trace stops at the inputs. That is right only while the history that one of
/// them has outside does not lead to another, whose gradient was asked for. See docs/aliasing.md.
struct OutsideHistory {
  /// Throws TraceError if it does, given the real tensor of each input. Call outside a trace.
  void check(std::span<const Tensor> reals) const;

  /// The inputs at which a backward pass stopped although they are no leaves.
  std::vector<size_t> cut;
  /// Those whose gradients were asked for.
  std::vector<size_t> targets;
};

}  // namespace taper::detail::runtime
