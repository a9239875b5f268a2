#include "taper/backends/lazy/step.h"

#include <algorithm>

namespace taper::detail::lazy {

Step::Step(const std::deque<Node>& recorded, Tensors outputs,
           const std::vector<std::pair<Tensor, Tensor>>& writes)
    : outputs(std::move(outputs)) {
  // Walking backwards leaves those that no node defines.
  ValueSet wanted;
  const auto want = [&](const Tensor& value) { wanted.insert(key_of(value)); };
  std::ranges::for_each(this->outputs, want);
  for (const auto& [input, value] : writes) want(value);
  for (size_t position = recorded.size(); position-- > 0;) {
    const Node& node = recorded[position];
    bool is_needed = node.op->is_check;
    for (const Tensor& result : node.results) is_needed |= wanted.erase(key_of(result)) != 0;
    if (!is_needed) continue;
    nodes.push_back(&node);
    for_each_tensor(node.arguments, want);
  }
  std::ranges::reverse(nodes);

  for (const auto& [input, value] : writes) {
    wanted.erase(key_of(input));
    this->writes.push_back({inputs.size(), value});
    inputs.push_back(input);
  }
  const auto take = [&](const Tensor& value) {
    if (wanted.erase(key_of(value)) != 0) inputs.push_back(value);
  };
  for (const Node* node : nodes) for_each_tensor(node->arguments, take);
  std::ranges::for_each(this->outputs, take);
  for (const auto& [input, value] : writes) take(value);
}

Graph Step::graph() const {
  Graph graph{.inputs = inputs, .outputs = outputs, .writes = writes};
  for (const Node* node : nodes) graph.nodes.push_back(*node);
  return graph;
}

}  // namespace taper::detail::lazy
