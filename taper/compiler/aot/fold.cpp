#include "taper/compiler/aot/fold.h"

#include <algorithm>
#include <ranges>

#include "taper/compiler/graph/recording.h"
#include "taper/compiler/schedule/layout.h"

namespace taper::detail {
namespace {

// A value of this size stays in the cache, whatever it is made of.
constexpr double most_small_bytes = 1 << 16;
// A sum costs more than reading its result, which may so outgrow its operands somewhat.
constexpr double most_growth_of_sums = 16;

bool has_constant_layout(const Tensor& value) {
  return std::ranges::all_of(value.sizes(), &SymInt::is_constant) &&
         std::ranges::all_of(value.strides(), &SymInt::is_constant);
}

double bytes_in(const Tensor& value) {
  return schedule::estimate_count(value.sizes()) * static_cast<double>(itemsize(value.dtype()));
}

/// Whether its result follows from its tensors alone. A random draw takes symbols.
bool is_pure(const Node& node) {
  const Form form = node.op->form;
  if (form == Form::Host || form == Form::Composite || node.op->is_check) return false;
  return has_constant_layout(node.results.front()) &&
         std::ranges::all_of(node.arguments, [](const Argument& argument) {
           const auto* number = argument.get_if<Scalar>();
           const auto* numbers = argument.get_if<Shape>();
           return (number == nullptr || number->is_constant()) &&
                  (numbers == nullptr || std::ranges::all_of(*numbers, &SymInt::is_constant));
         });
}

/// The values that are worth computing once.
ValueSet find_foldable(const Graph& graph, const ValueSet& frozen) {
  ValueMap<double> weights;  // For each constant value, the bytes of frozen data that go into it.
  for (const Tensor& input : graph.inputs) {
    if (frozen.contains(key_of(input)) && has_constant_layout(input))
      weights[key_of(input)] = bytes_in(input);
  }
  ValueSet foldable;
  for (const Node& node : graph.nodes) {
    bool is_constant = true;
    double weight = 0;
    for_each_tensor(node.arguments, [&](const Tensor& operand) {
      const auto found = weights.find(key_of(operand));
      is_constant = is_constant && found != weights.end();
      if (is_constant) weight += found->second;
    });
    if (!is_constant || !is_pure(node)) continue;
    const Tensor& result = node.results.front();
    const double bytes = bytes_in(result);
    if (node.op->form == Form::View || weight == 0) {
      weights[key_of(result)] = std::min(weight, bytes);
    } else if (bytes <= most_small_bytes ||
               bytes <= weight * (node.op->form == Form::Reduce ? most_growth_of_sums : 1)) {
      weights[key_of(result)] = bytes;
      foldable.insert(key_of(result));
    }
  }
  return foldable;
}

/// The nodes that `needed` and the checks need, as far back as the values in `given`. Adds what
/// they read to `needed`.
std::vector<Node> nodes_for(const Graph& graph, ValueSet& needed, const ValueSet& given,
                            bool with_checks) {
  std::vector<Node> nodes;
  for (const Node& node : std::views::reverse(graph.nodes)) {
    const bool is_needed = std::ranges::any_of(node.results, [&](const Tensor& value) {
      return needed.contains(key_of(value)) && !given.contains(key_of(value));
    });
    if (!is_needed && !(with_checks && node.op->is_check)) continue;
    nodes.push_back(node);
    for_each_tensor(node.arguments, [&](const Tensor& value) { needed.insert(key_of(value)); });
  }
  std::ranges::reverse(nodes);
  return nodes;
}

}  // namespace

std::optional<FoldedGraph> fold_frozen(const Graph& graph, const ValueSet& frozen) {
  if (frozen.empty()) return std::nullopt;
  const ValueSet foldable = find_foldable(graph, frozen);
  if (foldable.empty()) return std::nullopt;

  FoldedGraph cut{.rest = {graph.symbols, graph.inputs, {}, graph.outputs, graph.writes}};
  ValueSet needed_by_rest;
  for (const Tensor& root : roots_of(graph)) needed_by_rest.insert(key_of(root));
  cut.rest.nodes = nodes_for(graph, needed_by_rest, foldable, true);

  ValueSet needed;
  for (const Node& node : graph.nodes) {
    for (const Tensor& value : node.results) {
      if (!foldable.contains(key_of(value)) || !needed_by_rest.contains(key_of(value))) continue;
      cut.folded.outputs.push_back(value);
      cut.rest.inputs.push_back(value);
      needed.insert(key_of(value));
    }
  }
  if (needed.empty()) return std::nullopt;
  cut.folded.nodes = nodes_for(graph, needed, {}, false);
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    if (!needed.contains(key_of(graph.inputs[i]))) continue;
    cut.folded.inputs.push_back(graph.inputs[i]);
    cut.positions.push_back(i);
  }
  return cut;
}

}  // namespace taper::detail
