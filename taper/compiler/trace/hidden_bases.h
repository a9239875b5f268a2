#pragma once

#include <span>
#include <vector>

#include "taper/compiler/trace/inputs.h"

namespace taper::detail {

/// An input outside a whole storage is traced as if it were no view, so that one program serves
/// views and others alike. That holds only while autograd need not connect it with its base.
class HiddenBases {
 public:
  /// Notes what the function, which has returned, did to its inputs.
  explicit HiddenBases(const Inputs& inputs);

  /// The inputs whose bases would matter, given the real tensor of each. Call outside a trace.
  std::vector<size_t> that_matter(std::span<const Tensor> reals) const;

 private:
  struct Suspect {
    size_t input = 0;
    bool has_new_history = false;
    bool has_new_version = false;
  };

  std::vector<Suspect> suspects_;
  std::vector<size_t> with_new_history_;
};

}  // namespace taper::detail
