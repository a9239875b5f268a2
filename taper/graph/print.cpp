// Graphs as text: one line per node, with values numbered in order of definition. A region
// follows its node in braces, and numbers its values afresh.

#include <fmt/ranges.h>

#include "taper/base/fail.h"
#include "taper/graph/graph.h"

namespace taper::detail {
namespace {

class Names {
 public:
  std::string define(const Tensor& value) {
    numbers_.emplace(key_of(value), numbers_.size());
    return fmt::format("{}: {}", of(value), to_string(type_of(value)));
  }

  std::string of(const Tensor& value) const {
    if (!value.defined()) return "None";
    const auto found = numbers_.find(key_of(value));
    return found == numbers_.end() ? "%?" : fmt::format("%{}", found->second);
  }

  std::string of(const Argument& argument) const {
    if (const auto* tensors = argument.get_if<Tensors>()) return "[" + of_each(*tensors) + "]";
    if (const auto* scalar = argument.get_if<Scalar>()) return taper::to_string(*scalar);
    if (const auto* list = argument.get_if<Shape>()) return taper::to_string(*list);
    if (const auto* dtype = argument.get_if<DType>()) return taper::to_string(*dtype);
    if (const auto* text = argument.get_if<std::string>()) return fmt::format("{:?}", *text);
    return of(argument.tensor());
  }

  template <class List>
  std::string of_each(const List& items) const {
    std::vector<std::string> texts;
    for (const auto& item : items) texts.push_back(of(item));
    return fmt::to_string(fmt::join(texts, ", "));
  }

 private:
  ValueMap<size_t> numbers_;
};

std::string print_graph(const Graph& graph, const std::string& indent) {
  Names names;
  std::string text;
  for (const Scalar& symbol : graph.symbols) text += fmt::format("{}symbol {}\n", indent, symbol);
  for (const Tensor& input : graph.inputs)
    text += fmt::format("{}input {}\n", indent, names.define(input));
  for (const Node& node : graph.nodes) {
    std::vector<std::string> results;
    for (const Tensor& result : node.results) results.push_back(names.define(result));
    for (const Scalar& symbol : node.symbols) results.push_back(taper::to_string(symbol));
    text +=
        fmt::format("{}{}{}{}({})", indent, fmt::join(results, ", "), results.empty() ? "" : " = ",
                    node.op->schema.qualified_name(), names.of_each(node.arguments));
    for (const auto& region : node.regions)
      text += fmt::format(" {{\n{}{}}}", print_graph(*region, indent + "  "), indent);
    text += '\n';
  }
  for (const auto& [input, value] : graph.writes) {
    text += fmt::format("{}write %{} = {}\n", indent, input, names.of(value));
  }
  return text + fmt::format("{}return {}\n", indent, names.of_each(graph.outputs));
}

}  // namespace

std::string to_string(const Graph& graph) { return print_graph(graph, ""); }

}  // namespace taper::detail
