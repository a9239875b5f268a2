#include "taper/compiler/graph/graph.h"

#include "taper/core/tensor/device_runtime.h"

namespace taper::detail {

Node make_node(const Operator& op, Arguments arguments) {
  Node node{&op, ArgumentList(arguments.begin(), arguments.end())};
  for (const TensorType& type : result_types(op, arguments))
    node.results.push_back(make_fake(type));
  return node;
}

fx::Type labelled_type(std::span<const Tensor> values, const std::vector<Label>& labels,
                       size_t position) {
  if (position < labels.size() && labels[position].type) return *labels[position].type;
  return fx::Type::of(values[position]);
}

fx::Origin origin_of(const Node& node) {
  fx::Origin origin = node.origin != nullptr ? *node.origin : fx::Origin();
  if (origin.location.empty()) origin.location = to_string(node.location);
  return origin;
}

}  // namespace taper::detail
