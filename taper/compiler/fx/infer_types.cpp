#include "taper/compiler/fx/inference.h"
#include "taper/compiler/fx/passes.h"

namespace taper::fx {
namespace {

/// Whether `fresh` adds to `old` or contradicts it.
bool supersedes(const Type& fresh, const Type& old) {
  const bool is_vague = fresh.kind() == Type::Kind::Any ||
                        (fresh.kind() == Type::Kind::Tensor && !fresh.has_layout());
  return !is_vague || old.kind() == Type::Kind::Any || !detail::could_agree(fresh, old);
}

void retype_regions(const Node& node) {
  std::vector<Type> operands;
  for (const Argument& argument : node.arguments()) {
    if (argument.kind() != Argument::Kind::List) continue;
    for (const Argument& operand : argument.list()) operands.push_back(operand.value().type());
  }
  for (size_t position = 0; position < node.regions().size(); ++position) {
    const Graph region = node.regions()[position].clone();
    const Values inputs = region.inputs();
    for (size_t i = 0; i < std::min(inputs.size(), operands.size()); ++i) {
      if (supersedes(operands[i], inputs[i].type())) inputs[i].set_type(operands[i]);
    }
    node.set_region(position, infer_types(region));
  }
}

void retype_results(const Node& node) {
  const auto& [state, id] = detail::FxAccess::part(node);
  detail::Node& own = state->edit_node(id);
  const detail::Inference inference = blaming(own, [&] { return infer_node(*state, own); });
  own.effects = inference.effects;
  // Later nodes may read the symbols in the present types.
  if (!inference.types || !own.symbols.empty()) return;
  const Values results = node.results();
  if (results.size() != inference.types->size())
    blaming(own, [&] { check_results(own, inference, std::vector<Type>(results.size())); });
  if (!inference.symbols.empty()) own.symbols = inference.symbols;
  for (size_t i = 0; i < results.size(); ++i) {
    const Type& fresh = (*inference.types)[i];
    if (supersedes(fresh, results[i].type())) results[i].set_type(fresh);
  }
}

}  // namespace

Graph infer_types(const Graph& graph) {
  const Graph typed = graph_from(*detail::ir_of(graph));
  for (const Node& node : typed.nodes()) {
    if (!node.regions().empty()) retype_regions(node);
    retype_results(node);
  }
  return typed;
}

}  // namespace taper::fx
