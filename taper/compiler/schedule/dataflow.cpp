#include "taper/compiler/schedule/dataflow.h"

#include <algorithm>
#include <ranges>

#include "taper/compiler/graph/recording.h"
#include "taper/ops/handles.h"

namespace taper::detail::schedule {

Dataflow::Dataflow(const Graph& graph) {
  for (const Tensor& root : roots_of(graph)) ++facts_[key_of(root)].other_uses;
  for (const Node& node : std::views::reverse(graph.nodes)) {
    const bool is_live =
        node.op->is_check || std::ranges::any_of(node.results, [&](const Tensor& value) {
          return facts_.contains(key_of(value));
        });
    for (const Tensor& value : node.results) facts_[key_of(value)].producer = &node;
    if (!is_live) continue;
    nodes_.push_back(&node);
    for_each_tensor(node.arguments,
                    [&](const Tensor& value) { facts_[key_of(value)].readers.push_back(&node); });
  }
  std::ranges::reverse(nodes_);
}

const Node* Dataflow::producer(const Tensor& value) const {
  const auto found = facts_.find(key_of(value));
  return found == facts_.end() ? nullptr : found->second.producer;
}

std::span<const Node* const> Dataflow::readers(const Tensor& value) const {
  const auto found = facts_.find(key_of(value));
  if (found == facts_.end()) return {};
  return found->second.readers;
}

size_t Dataflow::use_count(const Tensor& value) const {
  const auto found = facts_.find(key_of(value));
  return found == facts_.end() ? 0 : found->second.readers.size() + found->second.other_uses;
}

Tensor Dataflow::root_of(Tensor value) const {
  for (const Node* node = producer(value); node != nullptr && node->op->form == Form::View;
       node = producer(value)) {
    value = node->arguments.front().tensor();
  }
  return value;
}

bool is_plain_addition(const Node& node) {
  if (node.op != &add_operator()) return false;
  const TensorType& type = type_of(node.results[0]);
  const auto is_alike = [&](const Argument& argument) {
    const auto* term = argument.get_if<Tensor>();
    return term != nullptr && term->dtype() == type.dtype && identical(term->sizes(), type.sizes);
  };
  return is_alike(node.arguments[0]) && is_alike(node.arguments[1]) &&
         identical(*node.arguments[2].get_if<Scalar>(), Scalar(1));
}

}  // namespace taper::detail::schedule
