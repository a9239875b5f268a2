#include "taper/compiler/fx/aliases.h"

#include <algorithm>

namespace taper::detail {
namespace {

template <class Visitor>
void for_each_written(const Node& node, Visitor visit) {
  if (!node.effects.writes_operands) return;
  const Operator& op = *node.op;
  for (size_t i = 0; i < node.arguments.size(); ++i) {
    if (!op.writes_arguments() || op.schema.parameters[i].is_written)
      for_each_tensor({&node.arguments[i], 1}, visit);
  }
}

}  // namespace

AliasGroups::AliasGroups(const Graph& graph) {
  for (const Tensor& input : graph.inputs) add(input);
  for (const Node& node : graph.nodes) {
    for (const Tensor& result : node.results) add(result);
    if (node.results.empty() || (node.op->form != Form::View && !node.effects.returns_aliases))
      continue;
    const auto join = [&](const Tensor& value) {
      const size_t root = root_of(positions_.at(key_of(node.results[0])));
      groups_[root] = root_of(positions_.at(key_of(value)));
    };
    std::ranges::for_each(node.results, join);
    if (node.op->writes_arguments()) {
      for_each_written(node, join);
    } else {
      for_each_tensor(node.arguments, join);
    }
  }
  for (size_t i = 0; i < size(); ++i) groups_[i] = root_of(i);

  is_changing_.resize(size());
  is_returned_.resize(size());
  const auto mark_changing = [&](const Tensor& value) { is_changing_[group_of(value)] = true; };
  for (const Node& node : graph.nodes) for_each_written(node, mark_changing);
  // The caller may pass one tensor twice.
  if (std::ranges::any_of(graph.inputs, [&](const Tensor& x) { return is_changing_[group_of(x)]; }))
    std::ranges::for_each(graph.inputs, mark_changing);
  for (const Tensor& output : graph.outputs) is_returned_[group_of(output)] = true;
}

bool AliasGroups::touches_changing(const Node& node) const {
  bool touches = false;
  const auto note = [&](const Tensor& value) {
    // What a pass has added since is not known.
    touches = touches || (positions_.contains(key_of(value)) && is_changing_[group_of(value)]);
  };
  for_each_tensor(node.arguments, note);
  std::ranges::for_each(node.results, note);
  return touches;
}

void AliasGroups::add(const Tensor& value) {
  positions_.emplace(key_of(value), groups_.size());
  groups_.push_back(groups_.size());
}

size_t AliasGroups::root_of(size_t position) {
  while (groups_[position] != position) position = groups_[position] = groups_[groups_[position]];
  return position;
}

}  // namespace taper::detail
