#include "taper/compiler/fx/building.h"

#include "taper/compiler/fx/inference.h"
#include "taper/compiler/graph/control.h"
#include "taper/compiler/graph/indirect.h"
#include "taper/core/base/fail.h"

namespace taper::detail {
namespace {

std::vector<fx::Type> choose_types(const Node& node, const Inference& inference,
                                   const fx::NodeOptions& options) {
  if (!options.types) {
    if (inference.types) return *inference.types;
    if (node.op == &call_operator()) return {fx::Type()};
    fail<ValueError>("the number of results is not known. Give their types.");
  }
  std::vector<fx::Type> types = *options.types;
  for (size_t i = 0; inference.types && i < std::min(types.size(), inference.types->size()); ++i) {
    if (types[i].kind() == fx::Type::Kind::Any) types[i] = (*inference.types)[i];
  }
  return types;
}

/// The given symbols, and those of the inference that the node needs besides.
std::vector<Scalar> choose_symbols(const Node& node, const Inference& inference,
                                   const fx::NodeOptions& options) {
  if (node.results.empty()) return options.symbols.empty() ? inference.symbols : options.symbols;
  std::vector<Scalar> symbols = options.symbols;
  if (inference.symbols.empty()) return symbols;
  const std::vector<Scalar> read = symbols_read_by(node);
  for (const Scalar& symbol : inference.symbols) {
    if (std::ranges::any_of(read, [&](const Scalar& other) { return identical(symbol, other); }))
      symbols.push_back(symbol);
  }
  return symbols;
}

Node typed_node(const fx::Graph& graph, Node node, const ResolvedCall& call,
                const fx::NodeOptions& options) {
  const GraphState& state = *FxAccess::state(graph);
  for (size_t i = 0; i < call.arguments.size(); ++i)
    node.arguments.push_back(to_operand(graph, call.op->schema, i, call.arguments[i]));
  for (const fx::Graph& region : options.regions) node.regions.push_back(ir_of(region));

  const Inference inference = infer_node(state, node);
  const std::vector<fx::Type> types = choose_types(node, inference, options);
  node.labels.resize(types.size(), node.labels.front());
  for (size_t i = 0; i < types.size(); ++i)
    node.results.push_back(make_token(types[i], node.labels[i]));
  node.symbols = choose_symbols(node, inference, options);
  node.effects = inference.effects;
  check_results(node, inference, types);
  return node;
}

}  // namespace

fx::Node add_call(const fx::Graph& graph, const ResolvedCall& call,
                  const fx::NodeOptions& options) {
  const std::shared_ptr<GraphState>& state = FxAccess::state(graph);
  Node node{.op = call.op,
            .labels = {{options.name.empty() ? call.op->schema.name : options.name}}};
  const Node* anchor = state->anchor();
  node.backward_depth = anchor != nullptr ? anchor->backward_depth : 0;
  if (options.origin) {
    node.origin = std::make_shared<const fx::Origin>(*options.origin);
  } else if (anchor != nullptr) {
    node.origin = anchor->origin;
    node.location = anchor->location;
  }
  const size_t input_count = state->frame().inputs.size();
  try {
    const auto insert = [&] { return state->insert(typed_node(graph, node, call, options)); };
    return FxAccess::node(state, blaming(node, insert));
  } catch (const Error&) {
    state->drop_inputs_from(input_count);
    throw;
  }
}

Argument to_operand(const fx::Graph& graph, const Schema& schema, size_t position,
                    const fx::Argument& argument) {
  const std::shared_ptr<GraphState>& state = FxAccess::state(graph);
  return to_dispatch(schema, position, argument, [&](const fx::Argument& item) {
    if (item.kind() == fx::Argument::Kind::Value)
      return state->token(FxAccess::id_in(state, item.value()));
    const size_t known = state->find_attribute(item);
    return state->token(known != GraphState::none ? known : state->add_attribute("constant", item));
  });
}

Label symbol_input_label(const std::string& name, const Scalar& symbol) {
  if (!is_symbol(symbol)) fail<ValueError>("{} is not a symbol", symbol);
  const fx::Type::Kind kind = symbol.dtype() == DType::Bool    ? fx::Type::Kind::Bool
                              : symbol.dtype() == DType::Int64 ? fx::Type::Kind::Int
                                                               : fx::Type::Kind::Float;
  return {.name = name, .type = kind, .symbol = symbol};
}

void check_write(const fx::Graph::Write& write) {
  const auto& [target, value] = write;
  if (could_agree(target.type(), value.type()) &&
      could_agree(target.type(), fx::Type::Kind::Tensor))
    return;
  fail<ValueError>("%{}: {} cannot be written to %{}: {}", value.name(), to_string(value.type()),
                   target.name(), to_string(target.type()));
}

}  // namespace taper::detail
