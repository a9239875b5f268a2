#include "taper/compiler/trace/hidden_bases.h"

#include <algorithm>

namespace taper::detail {

HiddenBases::HiddenBases(const Inputs& inputs) {
  for (size_t i = 0; i < inputs.tensors.size(); ++i) {
    if (inputs.tensors[i].has_new_history()) with_new_history_.push_back(i);
  }
  for (size_t i = 0; i < inputs.tensors.size(); ++i) {
    const Input& input = inputs.tensors[i];
    const InputBuffer& buffer = inputs.buffers[input.buffer];
    if (!buffer.is_whole_storage() && (buffer.has_new_version() || !with_new_history_.empty()))
      suspects_.push_back({i, input.has_new_history(), buffer.has_new_version()});
  }
}

std::vector<size_t> HiddenBases::that_matter(std::span<const Tensor> reals) const {
  std::vector<size_t> found;
  for (const auto& [input, has_new_history, has_new_version] : suspects_) {
    const Tensor& base = reals[input].impl().base;
    if (!base.defined()) continue;
    const auto is_base = [&](size_t other) { return reals[other].is_same(base); };
    if (has_new_history || (has_new_version && (history(base) || history(reals[input]))) ||
        std::ranges::any_of(with_new_history_, is_base))
      found.push_back(input);
  }
  return found;
}

}  // namespace taper::detail
