#include "taper/compiler/trace/outside_history.h"

#include "taper/autograd/engine.h"
#include "taper/core/base/fail.h"

namespace taper::detail {

OutsideHistory::OutsideHistory(const Inputs& inputs) {
  for (size_t i = 0; i < inputs.tensors.size(); ++i) {
    const Input& input = inputs.tensors[i];
    if (input.node == nullptr) continue;
    if (input.node->was_target) targets_.push_back(i);
    if (input.node->was_reached && !input.is_leaf) cut_.push_back(i);
  }
}

void OutsideHistory::check(std::span<const Tensor> reals) const {
  if (cut_.empty()) return;
  Edges targets;
  for (const size_t input : targets_) targets.push_back(history(reals[input]));
  for (const size_t input : cut_) {
    if (!leads_to(history(reals[input]), targets)) continue;
    fail<TraceError>(
        "grad() inside a compiled function would have to follow history made outside it, from one "
        "of its inputs to another. Compute that input inside the function.");
  }
}

}  // namespace taper::detail
