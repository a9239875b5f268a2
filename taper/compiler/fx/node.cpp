#include "taper/compiler/fx/node.h"

#include <algorithm>

#include "taper/compiler/fx/building.h"
#include "taper/compiler/fx/inference.h"
#include "taper/compiler/graph/control.h"
#include "taper/core/base/fail.h"

namespace taper::fx {

using detail::fail;
using detail::FxAccess;
using detail::GraphState;

namespace {

const detail::Node& node_at(const detail::GraphPart& part) {
  return part.state->node(part.id).node;
}

size_t parameter_named(const detail::Node& node, std::string_view name) {
  const auto& parameters = node.op->schema.parameters;
  const auto found = std::ranges::find(parameters, name, &Schema::Parameter::name);
  if (found == parameters.end())
    fail<ValueError>("{} has no parameter {:?}", to_string(node.op->schema), name);
  return found - parameters.begin();
}

Argument argument_at(const detail::GraphPart& part, size_t position) {
  const detail::Node& node = node_at(part);
  return to_toolkit(node.op->schema, position, node.arguments[position], [&](const Tensor& token) {
    return FxAccess::value(part.state, part.state->id_of(token));
  });
}

/// Types may be stale in the midst of edits, so a node that they do not fit may do anything.
void renew_effects(const detail::GraphPart& part) {
  detail::Node& node = part.state->edit_node(part.id);
  try {
    node.effects = infer_node(*part.state, node).effects;
  } catch (const Error&) {
    node.effects = {.has_effect = true,
                    .writes_operands = node.effects.writes_operands,
                    .returns_aliases = true};
  }
}

}  // namespace

std::string Value::name() const { return part_.state->label(part_.id).name; }
void Value::set_name(const std::string& name) const { part_.state->rename(part_.id, name); }
Type Value::type() const { return part_.state->type(part_.id); }
void Value::set_type(const Type& type) const { part_.state->retype(part_.id, type); }

std::optional<Node> Value::producer() const {
  const size_t id = part_.state->value(part_.id).producer;
  return id != GraphState::none ? std::optional(FxAccess::node(part_.state, id)) : std::nullopt;
}

Nodes Value::users() const {
  Nodes users;
  for (const GraphState::Use& use : part_.state->value(part_.id).uses) {
    if (use.node >= GraphState::writes_user) break;
    const Node user = FxAccess::node(part_.state, use.node);
    if (users.empty() || users.back() != user) users.push_back(user);
  }
  return users;
}

void Value::replace_all_uses_with(const Value& other) const {
  const size_t own = FxAccess::id_in(part_.state, *this);
  part_.state->replace_uses(own, FxAccess::id_in(part_.state, other));
}

const Schema& Node::schema() const { return node_at(part_).op->schema; }

bool Node::is(std::string_view op) const {
  const detail::Operator* own = node_at(part_).op;
  return op == own->schema.name || std::ranges::count(detail::operators_named(op), own) != 0;
}

Arguments Node::arguments() const {
  Arguments all;
  for (size_t i = 0; i < node_at(part_).arguments.size(); ++i) all.push_back(argument_at(part_, i));
  return all;
}

Argument Node::argument(std::string_view name) const {
  return argument_at(part_, parameter_named(node_at(part_), name));
}

void Node::set_argument(std::string_view name, const Argument& argument) const {
  const size_t position = parameter_named(node_at(part_), name);
  const auto operand = [&] {
    return detail::to_operand(FxAccess::graph(part_.state), schema(), position,
                              detail::fit_argument(schema().parameters[position], argument));
  };
  part_.state->set_argument(part_.id, position, blaming(node_at(part_), operand));
  renew_effects(part_);
}

Values Node::results() const { return FxAccess::values(part_.state, node_at(part_).results); }

Value Node::result() const {
  const detail::Node& own = node_at(part_);
  if (own.results.size() != 1)
    fail<ValueError>("{} has {} results, not one", describe(own), own.results.size());
  return results().front();
}

std::vector<Scalar> Node::symbols() const { return node_at(part_).symbols; }

std::vector<Graph> Node::regions() const {
  std::vector<Graph> graphs;
  for (const auto& region : part_.state->node(part_.id).regions)
    graphs.push_back(FxAccess::graph(region));
  return graphs;
}

void Node::set_region(size_t position, const Graph& region) const {
  if (position >= node_at(part_).regions.size())
    fail<IndexError>("{} has no region {}", describe(node_at(part_)), position);
  part_.state->set_region(part_.id, position, *detail::ir_of(region));
  renew_effects(part_);
}

bool Node::has_effect() const { return detail::has_effect(node_at(part_)); }

Origin Node::origin() const { return origin_of(node_at(part_)); }

void Node::set_origin(const Origin& origin) const {
  detail::Node& own = part_.state->edit_node(part_.id);
  own.origin = std::make_shared<const Origin>(origin);
  own.location = {};
}

}  // namespace taper::fx
