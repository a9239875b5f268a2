#include "taper/graph/graph.h"

namespace taper::detail {

Node make_node(const Operator& op, Arguments arguments) {
  Node node{&op, ArgumentList(arguments.begin(), arguments.end())};
  for (const TensorType& type : op.infer(arguments)) node.results.push_back(make_fake(type));
  return node;
}

}  // namespace taper::detail
