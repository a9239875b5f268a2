#include "taper/compiler/graph/tighten.h"

#include "taper/compiler/graph/control.h"

namespace taper::detail {
namespace {

class Tightener {
 public:
  explicit Tightener(const ShapeEnv& shapes) : shapes_(shapes) {}

  Graph rewrite(Graph graph) {
    for (Tensor& input : graph.inputs) input = value(input);
    for (Node& node : graph.nodes) {
      if (node.op == &check_operator()) continue;  // Its error quotes the condition.
      node.arguments = map_tensors(node.arguments, [&](const Tensor& old) { return value(old); });
      for (Argument& argument : node.arguments) {
        if (const auto* number = argument.get_if<Scalar>()) argument = scalar(*number);
        if (const auto* numbers = argument.get_if<Shape>()) argument = list(*numbers);
      }
      for (Tensor& result : node.results) result = value(result);
      for (auto& region : node.regions) {
        Graph tight = rewrite(*region);
        tight.symbols = free_symbols(tight);  // One symbol may have been replaced by another.
        region = std::make_shared<const Graph>(std::move(tight));
      }
    }
    for (Tensor& output : graph.outputs) output = value(output);
    for (Graph::Write& write : graph.writes) write.value = value(write.value);
    return graph;
  }

 private:
  Scalar scalar(const Scalar& old) {
    if (old.is_constant()) return old;
    const auto [found, is_new] = scalars_.try_emplace(old);
    if (is_new) found->second = shapes_.tighten(old);
    return found->second;
  }

  Shape list(Shape numbers) {
    for (SymInt& number : numbers) number = scalar(number).to_int();
    return numbers;
  }

  Tensor value(const Tensor& old) {
    const auto [found, is_new] = values_.try_emplace(key_of(old));
    if (is_new) {
      const TensorType& type = type_of(old);
      found->second = make_fake({type.dtype, list(type.sizes), list(type.strides),
                                 scalar(type.offset).to_int(), type.device});
    }
    return found->second;
  }

  const ShapeEnv& shapes_;
  std::unordered_map<Scalar, Scalar, Structural, Structural> scalars_;
  ValueMap<Tensor> values_;
};

}  // namespace

Graph tighten(const Graph& graph, const ShapeEnv& shapes) {
  return shapes.guards().empty() ? graph : Tightener(shapes).rewrite(graph);
}

}  // namespace taper::detail
