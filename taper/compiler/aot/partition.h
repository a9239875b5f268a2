#pragma once

#include "taper/compiler/graph/recording.h"

namespace taper::detail {

/// A backward pass, as a range of the nodes in a recording.
struct BackwardSection {
  size_t begin = 0;
  size_t end = 0;
  Tensors tangents;
  Tensors gradients;
};

/// The min-cut partitioner. It chooses what the forward pass saves, so that the backward pass can
/// recompute the rest with the least memory traffic. None of the values is a view.
///
/// `shareable` are the inputs and outputs of `forward` that may be saved without a copy.
Tensors choose_saved_values(const Recording& recording, const Graph& forward,
                            const BackwardSection& backward, const ValueSet& shareable,
                            bool may_recompute);

/// Throws for a backward pass that needs something outside the saved values.
[[noreturn]] void fail_for_unsaved_value();

}  // namespace taper::detail
