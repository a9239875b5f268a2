#include "taper/compiler/fx/graph.h"

#include <ostream>

#include "taper/compiler/fx/building.h"
#include "taper/compiler/fx/inference.h"
#include "taper/compiler/fx/interpreter.h"
#include "taper/core/base/fail.h"

namespace taper::fx {

using detail::fail;
using detail::FxAccess;
using detail::GraphState;

namespace {

void expect_free_name(const GraphState& state, const std::string& name) {
  if (state.has_name(name)) fail<ValueError>("the graph already has a value named {:?}", name);
}

size_t attribute_named(const GraphState& state, std::string_view name) {
  const size_t id = state.find_input(std::string(name));
  if (id == GraphState::none || state.label(id).attribute == nullptr)
    fail<ValueError>("the graph has no attribute {:?}", name);
  return id;
}

Values inputs_of(const std::shared_ptr<GraphState>& state, bool attributes) {
  Values values;
  const detail::Graph& frame = state->frame();
  for (size_t i = 0; i < frame.inputs.size(); ++i) {
    if ((frame.labels[i].attribute != nullptr) == attributes)
      values.push_back(FxAccess::value(state, state->id_of(frame.inputs[i])));
  }
  return values;
}

}  // namespace

Graph::InsertionPoint::InsertionPoint(const Graph& graph, const Node& node, bool is_after)
    : state_(graph.state_), position_(state_->cursors.size()) {
  const size_t id = FxAccess::id_in(state_, node);
  state_->cursors.push_back({is_after ? state_->node(id).next : id, id});
}

Graph::InsertionPoint::~InsertionPoint() {
  state_->cursors.resize(std::min(position_, state_->cursors.size()));
}

Graph::Graph() : state_(std::make_shared<GraphState>()) {}

Graph Graph::clone() const { return detail::graph_from(state_->snapshot()->ir); }

Value Graph::add_input(const std::string& name, const Type& type) {
  expect_free_name(*state_, name);
  detail::Label label{name};
  const Tensor token = make_token(type, label);
  return FxAccess::value(state_, state_->add_input(token, std::move(label)));
}

Value Graph::add_symbol_input(const std::string& name, const Scalar& symbol) {
  expect_free_name(*state_, name);
  detail::Label label = detail::symbol_input_label(name, symbol);
  return FxAccess::value(state_, state_->add_input(detail::make_fake({}), std::move(label)));
}

Value Graph::add_attribute(const std::string& name, const Argument& content) {
  expect_free_name(*state_, name);
  return FxAccess::value(state_, state_->add_attribute(name, content));
}

Node Graph::call(std::string_view op, const Arguments& arguments, const Keywords& keywords,
                 const NodeOptions& options) {
  const auto resolved =
      detail::resolve_call(detail::known_operators_named(op), arguments, keywords);
  return detail::add_call(*this, resolved, options);
}

void Graph::set_outputs(const Values& outputs) {
  Tensors tokens;
  for (const Value& output : outputs)
    tokens.push_back(state_->token(FxAccess::id_in(state_, output)));
  state_->set_outputs(std::move(tokens));
}

void Graph::add_write(const Value& target, const Value& value) {
  const size_t target_id = FxAccess::id_in(state_, target);
  const size_t value_id = FxAccess::id_in(state_, value);
  detail::check_write({target, value});
  state_->add_write(target_id, value_id);
}

void Graph::erase(const Node& node) { state_->erase(FxAccess::id_in(state_, node)); }

void Graph::set_attribute(std::string_view name, const Argument& content) {
  const size_t id = attribute_named(*state_, name);
  const Type type = detail::attribute_type(content);
  if (!detail::could_agree(type, state_->type(id))) {
    fail<ValueError>("the attribute {:?} is {}, and cannot hold {}", name,
                     to_string(state_->type(id)), to_string(content));
  }
  state_->set_attribute(id, content);
}

Values Graph::inputs() const { return inputs_of(state_, false); }
Values Graph::attributes() const { return inputs_of(state_, true); }
Values Graph::outputs() const { return FxAccess::values(state_, state_->frame().outputs); }

Nodes Graph::nodes() const {
  Nodes nodes;
  for (const size_t id : state_->order()) nodes.push_back(FxAccess::node(state_, id));
  return nodes;
}

std::vector<Graph::Write> Graph::writes() const {
  std::vector<Write> writes;
  for (const auto& [input, value] : state_->frame().writes) {
    const Values both = FxAccess::values(state_, std::array{state_->frame().inputs[input], value});
    writes.push_back({both[0], both[1]});
  }
  return writes;
}

Argument Graph::attribute(std::string_view name) const {
  return *state_->label(attribute_named(*state_, name)).attribute;
}

void Graph::verify() const {
  state_->valid_snapshot();
  for (const Node& node : nodes()) {
    const detail::Node& own = state_->node(FxAccess::part(node).id).node;
    std::vector<Type> types;
    for (const Value& result : node.results()) types.push_back(result.type());
    blaming(own, [&] { check_results(own, infer_node(*state_, own), types); });
    for (const Graph& region : node.regions()) region.verify();
  }
  for (const Write& write : writes()) detail::check_write(write);
  for (const detail::Label& label : state_->frame().labels) {
    if (label.submodule != nullptr) label.attribute->graph().verify();
  }
}

Tensors Graph::operator()(const Tensors& inputs) const {
  return detail::as_tensors(Interpreter(*this).run(detail::as_arguments(inputs)));
}

SymInt symbol(const std::string& name, int64_t min, int64_t max) {
  return detail::make_int_symbol(name, {min, max});
}

std::string to_string(const Graph& graph, const PrintOptions& options) {
  return to_string(FxAccess::state(graph)->snapshot()->ir, detail::WithOrigins{options.origins});
}

std::ostream& operator<<(std::ostream& out, const Graph& graph) { return out << to_string(graph); }

}  // namespace taper::fx
