#pragma once

#include <span>
#include <vector>

#include "taper/core/tensor/tensor.h"

namespace taper::detail::runtime {

/// An input outside a whole storage is traced as if it were no view, so that one program serves
/// views and others alike. That holds only while autograd need not connect it with its base. See
/// docs/aliasing.md.
struct HiddenBases {
  /// What the function does to such an input.
  struct Suspect {
    size_t input = 0;
    bool has_new_history = false;
    bool has_new_version = false;
  };

  /// The inputs whose bases would matter, given the real tensor of each. Call outside a trace.
  std::vector<size_t> that_matter(std::span<const Tensor> reals) const;

  std::vector<Suspect> suspects;
  std::vector<size_t> with_new_history;
};

}  // namespace taper::detail::runtime
