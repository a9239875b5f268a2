#include "taper/runtime/folded_values.h"

#include "taper/runtime/timeline.h"

namespace taper::detail::runtime {

FoldedValues::FoldedValues(std::unique_ptr<Executable> graph, std::vector<size_t> positions)
    : graph_(std::move(graph)), positions_(std::move(positions)), states_(positions_.size()) {}

Results FoldedValues::get(std::span<const Tensor> inputs) {
  const std::scoped_lock lock(mutex_);
  for (size_t i = 0; i < positions_.size(); ++i) {
    if (states_[i].update(inputs[positions_[i]])) values_.clear();
  }
  if (values_.empty()) {
    Tensors frozen;
    for (const size_t position : positions_) frozen.push_back(inputs[position]);
    const ScopedValue<Timeline*> unprofiled(current_timeline(), nullptr);
    values_ = graph_->run(frozen, {});
  }
  return values_;
}

}  // namespace taper::detail::runtime
