#include "taper/runtime/hidden_bases.h"

#include <algorithm>

#include "taper/autograd/history.h"

namespace taper::detail::runtime {

std::vector<size_t> HiddenBases::that_matter(std::span<const Tensor> reals) const {
  std::vector<size_t> found;
  for (const auto& [input, has_new_history, has_new_version] : suspects) {
    const Tensor& base = reals[input].handle()->base;
    if (!base.defined()) continue;
    const auto is_base = [&](size_t other) { return reals[other].is_same(base); };
    if (has_new_history || (has_new_version && (history(base) || history(reals[input]))) ||
        std::ranges::any_of(with_new_history, is_base))
      found.push_back(input);
  }
  return found;
}

}  // namespace taper::detail::runtime
