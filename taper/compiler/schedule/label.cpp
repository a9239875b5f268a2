#include "taper/compiler/schedule/label.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "taper/compiler/schedule/layout.h"
#include "taper/core/base/fail.h"

namespace taper::detail::schedule {
namespace {

void add_to_label(StepLabel& label, const Node& node) {
  const std::string_view name = node.op->schema.name;
  if (std::ranges::count(label.operators, name) == 0) label.operators.emplace_back(name);
  if (node.origin == nullptr) return;
  const std::string& path = node.origin->module_path;
  if (!path.empty() && std::ranges::count(label.modules, path) == 0) label.modules.push_back(path);
}

}  // namespace

StepLabel label_kernel(std::vector<const Node*> nodes, const TensorType& stored) {
  std::erase_if(nodes, [](const Node* node) { return node->op->form == Form::View; });
  if (nodes.empty()) return {.operators = {"copy"}, .types = {stored}};
  std::ranges::sort(nodes);  // They lie in one vector, in the graph's order.

  StepLabel label;
  const TensorType* largest = nullptr;
  for (const Node* node : nodes) {
    add_to_label(label, *node);
    const Tensor* operand = node->arguments.empty() ? nullptr : node->arguments[0].get_if<Tensor>();
    const bool reduces = node->op->form == Form::Reduce && operand != nullptr;
    const TensorType& type = type_of(reduces ? *operand : node->results.front());
    if (largest == nullptr || estimate_count(type.sizes) >= estimate_count(largest->sizes))
      largest = &type;
  }
  label.types = {*largest};
  return label;
}

StepLabel label_call(const Node& node) {
  StepLabel label{.is_call = true};
  add_to_label(label, node);
  for_each_tensor(node.arguments,
                  [&](const Tensor& operand) { label.types.push_back(type_of(operand)); });
  return label;
}

}  // namespace taper::detail::schedule
