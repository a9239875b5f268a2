#include "taper/compiler/fx/state.h"

#include <algorithm>

#include "taper/compiler/graph/control.h"
#include "taper/compiler/graph/recording.h"
#include "taper/core/base/fail.h"

namespace taper::detail {
namespace {

/// Visits each defined tensor of one argument, with its position in a list.
template <class Visitor>
void for_each_item(const Argument& argument, Visitor visit) {
  if (const auto* tensor = argument.get_if<Tensor>()) visit(*tensor, 0);
  const auto* list = argument.get_if<Tensors>();
  for (size_t i = 0; list != nullptr && i < list->size(); ++i) {
    if ((*list)[i].defined()) visit((*list)[i], i);
  }
}

/// Adds the symbols that a graph reads but neither declares nor defines.
void declare_free_symbols(Graph& graph) {
  const SymbolSet declared(graph.symbols.begin(), graph.symbols.end());
  std::vector<Scalar> missing = free_symbols(graph);
  std::erase_if(missing, [&](const Scalar& symbol) { return declared.contains(symbol); });
  // Expressions are ordered by their symbols' age, which parsing then reproduces.
  std::ranges::sort(missing, is_older);
  graph.symbols.insert(graph.symbols.end(), missing.begin(), missing.end());
}

std::vector<SmallVector<ValueKey, 2>> last_uses_in(const Graph& graph) {
  std::vector<SmallVector<ValueKey, 2>> last_uses(graph.nodes.size());
  ValueSet needed;
  for (const Tensor& root : roots_of(graph)) needed.insert(key_of(root));
  for (size_t i = graph.nodes.size(); i-- > 0;) {
    const auto note = [&](const Tensor& value) {
      if (needed.insert(key_of(value)).second) last_uses[i].push_back(key_of(value));
    };
    std::ranges::for_each(graph.nodes[i].results, note);
    for_each_tensor(graph.nodes[i].arguments, note);
  }
  return last_uses;
}

}  // namespace

GraphState::GraphState(const Graph& ir) {
  frame_.symbols = ir.symbols;
  for (size_t i = 0; i < ir.inputs.size(); ++i)
    add_input(ir.inputs[i], i < ir.labels.size() ? ir.labels[i] : Label{"input"});

  // An edited graph may use a value before it defines it, so all uses are added last.
  for (Node node : ir.nodes) {
    node.arguments.clear();
    insert(std::move(node));
  }
  for (size_t id = 0; id < ir.nodes.size(); ++id) {
    nodes_[id].node.arguments = ir.nodes[id].arguments;
    for (size_t i = 0; i < ir.nodes[id].arguments.size(); ++i) add_uses(id, i);
  }
  set_outputs(ir.outputs);
  for (const auto& [input, value] : ir.writes) add_write(id_of(ir.inputs[input]), id_of(value));
}

std::shared_ptr<GraphState> GraphState::nested_copy(const Graph& ir) {
  auto copy = std::make_shared<GraphState>(ir);
  copy->is_nested_ = true;
  return copy;
}

std::shared_ptr<const GraphState::Snapshot> GraphState::snapshot() const {
  const std::scoped_lock lock(mutex_);
  if (snapshot_ != nullptr) return snapshot_;
  auto made = std::make_shared<Snapshot>(frame_, order());
  made->ir.nodes.reserve(made->ids.size());
  for (const size_t id : made->ids) made->ir.nodes.push_back(nodes_[id].node);
  declare_free_symbols(made->ir);
  made->last_uses = last_uses_in(made->ir);
  return snapshot_ = std::move(made);
}

std::shared_ptr<const GraphState::Snapshot> GraphState::valid_snapshot() const {
  std::shared_ptr<const Snapshot> present = snapshot();
  const std::scoped_lock lock(mutex_);
  if (!is_verified_) verify(present->ir, Rules::Toolkit);
  is_verified_ = true;
  return present;
}

std::vector<size_t> GraphState::order() const {
  std::vector<size_t> ids;
  for (size_t id = first_; id != none; id = nodes_[id].next) ids.push_back(id);
  return ids;
}

const GraphState::NodeEntry& GraphState::node(size_t id) const {
  const NodeEntry& entry = nodes_[id];
  if (entry.is_erased) fail<ValueError>("{} has been erased", describe(entry.node));
  return entry;
}

const GraphState::ValueEntry& GraphState::value(size_t id) const {
  if (values_[id].producer != none) node(values_[id].producer);
  return values_[id];
}

const Tensor& GraphState::token(size_t id) const {
  const ValueEntry& entry = value(id);
  return entry.producer == none ? frame_.inputs[entry.position]
                                : nodes_[entry.producer].node.results[entry.position];
}

const Label& GraphState::label(size_t id) const {
  const ValueEntry& entry = value(id);
  return (entry.producer == none ? frame_.labels
                                 : nodes_[entry.producer].node.labels)[entry.position];
}

fx::Type GraphState::type(size_t id) const {
  const std::optional<fx::Type>& known = label(id).type;
  return known ? *known : fx::Type::of(token(id));
}

size_t GraphState::find_input(const std::string& name) const {
  const auto found = inputs_by_name_.find(name);
  return found != inputs_by_name_.end() ? found->second : none;
}

size_t GraphState::find_attribute(const fx::Argument& content) const {
  const auto found = attributes_by_identity_.find(FxAccess::identity(content));
  return found != attributes_by_identity_.end() ? found->second : none;
}

const Node* GraphState::anchor() const {
  return cursors.empty() ? nullptr : &nodes_[cursors.back().anchor].node;
}

void GraphState::begin_edit() {
  if (is_nested_) fail<ValueError>("a region or submodule cannot be edited; edit a clone() of it");
  snapshot_ = nullptr;
  is_verified_ = false;
}

Tensor& GraphState::slot(const Use& use) {
  if (use.node == outputs_user) return frame_.outputs[use.item];
  if (use.node == writes_user) return frame_.writes[use.item].value;
  Argument& argument = nodes_[use.node].node.arguments[use.argument];
  auto* list = argument.get_if<Tensors>();
  return list != nullptr ? (*list)[use.item] : *argument.get_if<Tensor>();
}

void GraphState::add_uses(size_t id, size_t position) {
  for_each_item(nodes_[id].node.arguments[position], [&](const Tensor& used, size_t item) {
    values_[id_of(used)].uses.insert({id, position, item});
  });
}

void GraphState::drop_uses(size_t id, size_t position) {
  for_each_item(nodes_[id].node.arguments[position], [&](const Tensor& used, size_t item) {
    values_[id_of(used)].uses.erase({id, position, item});
  });
}

size_t GraphState::define(const Tensor& token, size_t producer, size_t position) {
  ensure(ids_.emplace(key_of(token), values_.size()).second, "a value is defined once");
  values_.push_back({producer, position});
  return values_.size() - 1;
}

void GraphState::contain(const GraphState& inner) {
  if (inner.depth_ >= fx::max_nesting)
    fail<ValueError>("graphs are nested more than {} deep", fx::max_nesting);
  depth_ = std::max(depth_, inner.depth_ + 1);
}

void GraphState::adopt_region(NodeEntry& entry, size_t position, const Graph& region) {
  const std::shared_ptr<GraphState> copy = nested_copy(region);
  contain(*copy);
  entry.node.regions[position] = ir_of(FxAccess::graph(copy));
  entry.regions[position] = copy;
}

void GraphState::index_attribute(size_t id) {
  if (const void* identity = FxAccess::identity(*label(id).attribute))
    attributes_by_identity_.emplace(identity, id);
}

size_t GraphState::add_input(const Tensor& token, Label label) {
  begin_edit();
  if (label.submodule != nullptr) contain(*FxAccess::state(label.attribute->graph()));
  label.name = names_.take(label.name);
  const size_t id = define(token, none, frame_.inputs.size());
  inputs_by_name_.emplace(label.name, id);
  frame_.inputs.push_back(token);
  if (frame_.labels.emplace_back(std::move(label)).attribute != nullptr) index_attribute(id);
  return id;
}

size_t GraphState::add_attribute(const std::string& name, const fx::Argument& content) {
  Label label = attribute_label(name, content);
  const Tensor token = make_token(attribute_type(content), label);
  return add_input(token, std::move(label));
}

void GraphState::set_attribute(size_t id, const fx::Argument& content) {
  begin_edit();
  const Label fresh = attribute_label("", content);
  if (fresh.submodule != nullptr) contain(*FxAccess::state(content.graph()));
  retype(id, attribute_type(content));
  Label& own = edit_label(id);
  if (find_attribute(*own.attribute) == id)
    attributes_by_identity_.erase(FxAccess::identity(*own.attribute));
  own.attribute = fresh.attribute;
  own.submodule = fresh.submodule;
  index_attribute(id);
}

void GraphState::drop_inputs_from(size_t position) {
  while (frame_.inputs.size() > position) {
    const Label& last = frame_.labels.back();
    attributes_by_identity_.erase(FxAccess::identity(*last.attribute));
    inputs_by_name_.erase(last.name);
    names_.release(last.name);
    ids_.erase(key_of(frame_.inputs.back()));
    frame_.inputs.pop_back();
    frame_.labels.pop_back();
  }
}

void GraphState::declare(const Scalar& symbol) {
  begin_edit();
  frame_.symbols.push_back(symbol);
}

size_t GraphState::insert(Node node) {
  begin_edit();
  NodeEntry made{std::move(node)};
  made.regions.resize(made.node.regions.size());
  for (size_t i = 0; i < made.regions.size(); ++i) adopt_region(made, i, *made.node.regions[i]);

  const size_t id = nodes_.size();
  NodeEntry& entry = nodes_.emplace_back(std::move(made));
  entry.next = cursors.empty() ? none : cursors.back().before;
  size_t& backward_link = entry.next == none ? last_ : nodes_[entry.next].previous;
  entry.previous = std::exchange(backward_link, id);
  (entry.previous == none ? first_ : nodes_[entry.previous].next) = id;

  entry.node.labels.resize(entry.node.results.size(), {entry.node.op->schema.name});
  for (size_t i = 0; i < entry.node.results.size(); ++i) {
    entry.node.labels[i].name = names_.take(entry.node.labels[i].name);
    define(entry.node.results[i], id, i);
  }
  for (size_t i = 0; i < entry.node.arguments.size(); ++i) add_uses(id, i);
  return id;
}

void GraphState::erase(size_t id) {
  begin_edit();
  const Node& erased = node(id).node;
  for (const Tensor& result : erased.results) {
    const std::set<Use>& uses = values_[id_of(result)].uses;
    if (uses.empty()) continue;
    const size_t user = uses.begin()->node;
    fail<ValueError>("{} cannot be erased while it is used by {}", describe(erased),
                     user < writes_user ? describe(nodes_[user].node) : "the graph's results");
  }
  for (size_t i = 0; i < erased.arguments.size(); ++i) drop_uses(id, i);
  for (const Label& label : erased.labels) names_.release(label.name);
  NodeEntry& entry = nodes_[id];
  (entry.previous == none ? first_ : nodes_[entry.previous].next) = entry.next;
  (entry.next == none ? last_ : nodes_[entry.next].previous) = entry.previous;
  for (Cursor& cursor : cursors) {
    if (cursor.before == id) cursor.before = entry.next;
  }
  entry.is_erased = true;
}

void GraphState::set_argument(size_t id, size_t position, Argument argument) {
  Node& edited = edit_node(id);
  drop_uses(id, position);
  edited.arguments[position] = std::move(argument);
  add_uses(id, position);
}

void GraphState::set_region(size_t id, size_t position, const Graph& region) {
  edit_node(id);
  adopt_region(nodes_[id], position, region);
}

Node& GraphState::edit_node(size_t id) {
  node(id);
  begin_edit();
  return nodes_[id].node;
}

void GraphState::set_outputs(Tensors outputs) {
  begin_edit();
  for (size_t i = 0; i < frame_.outputs.size(); ++i)
    values_[id_of(frame_.outputs[i])].uses.erase({outputs_user, 0, i});
  frame_.outputs = std::move(outputs);
  for (size_t i = 0; i < frame_.outputs.size(); ++i)
    values_[id_of(frame_.outputs[i])].uses.insert({outputs_user, 0, i});
}

void GraphState::add_write(size_t target, size_t value) {
  begin_edit();
  if (values_[target].producer != none)
    fail<ValueError>("%{} cannot be written: it is not an input or attribute", label(target).name);
  if (!written_.insert(target).second) fail<ValueError>("%{} is written twice", label(target).name);
  values_[value].uses.insert({writes_user, 0, frame_.writes.size()});
  frame_.writes.push_back({values_[target].position, token(value)});
}

void GraphState::replace_uses(size_t id, size_t other) {
  begin_edit();
  if (id == other) return;
  std::erase_if(values_[id].uses, [&](const Use& use) {
    if (use.node == values_[other].producer) return false;
    slot(use) = token(other);
    values_[other].uses.insert(use);
    return true;
  });
}

void GraphState::rename(size_t id, const std::string& name) {
  begin_edit();
  std::string& own = edit_label(id).name;
  const bool is_input = inputs_by_name_.erase(own) != 0;
  names_.release(own);
  own = names_.take(name);
  if (is_input) inputs_by_name_.emplace(own, id);
}

// Graphs share tokens, so a new type takes a new one.
void GraphState::retype(size_t id, const fx::Type& type) {
  begin_edit();
  const Tensor fresh = make_token(type, edit_label(id));
  ids_.erase(key_of(token(id)));
  ids_.emplace(key_of(fresh), id);
  edit_token(id) = fresh;
  for (const Use& use : values_[id].uses) slot(use) = fresh;
}

fx::Values FxAccess::values(const State& state, std::span<const Tensor> tokens) {
  fx::Values handles;
  for (const Tensor& token : tokens) handles.push_back(value(state, state->id_of(token)));
  return handles;
}

size_t FxAccess::id_in(const State& state, const fx::Node& node) {
  const Node& own = node.part_.state->node(node.part_.id).node;
  if (node.part_.state != state) fail<ValueError>("{} belongs to another graph", describe(own));
  return node.part_.id;
}

size_t FxAccess::id_in(const State& state, const fx::Value& value) {
  const Label& own = value.part_.state->label(value.part_.id);
  if (value.part_.state != state) fail<ValueError>("%{} belongs to another graph", own.name);
  return value.part_.id;
}

Tensor make_token(const fx::Type& type, Label& label) {
  Tensor token = make_fake(type.has_layout() ? TensorType{type.dtype(), type.sizes(),
                                                          type.strides(), type.storage_offset()}
                                             : TensorType());
  label.type = type.has_layout() ? std::nullopt : std::optional(type);
  return token;
}

fx::Type attribute_type(const fx::Argument& content) {
  if (content.kind() != fx::Argument::Kind::Tensor) return fx::Type::Kind::Object;
  // Inside a trace, asking the tensor itself would capture it.
  const TensorType& type = content.tensor().handle()->type;
  return {type.dtype, type.sizes, type.strides};
}

Label attribute_label(const std::string& name, const fx::Argument& content) {
  if (FxAccess::identity(content) == nullptr) {
    fail<ValueError>("an attribute holds a tensor, function, graph or object, not {}",
                     to_string(content));
  }
  const bool is_graph = content.kind() == fx::Argument::Kind::Graph;
  return {.name = name,
          .attribute = std::make_shared<const fx::Argument>(content),
          .submodule = is_graph ? ir_of(content.graph()) : nullptr};
}

void drop_unused_attributes(Graph& graph) {
  ValueSet used;
  const auto note = [&](const Tensor& value) { used.insert(key_of(value)); };
  for (const Node& node : graph.nodes) for_each_tensor(node.arguments, note);
  std::ranges::for_each(roots_of(graph), note);
  for (const Graph::Write& write : graph.writes) note(graph.inputs[write.input]);

  std::vector<size_t> positions;
  Tensors inputs;
  std::vector<Label> labels;
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    positions.push_back(inputs.size());
    if (graph.labels[i].attribute != nullptr && !used.contains(key_of(graph.inputs[i]))) continue;
    inputs.push_back(graph.inputs[i]);
    labels.push_back(graph.labels[i]);
  }
  graph.inputs = std::move(inputs);
  graph.labels = std::move(labels);
  for (Graph::Write& write : graph.writes) write.input = positions[write.input];
}

fx::Graph graph_from(const Graph& ir) { return FxAccess::graph(std::make_shared<GraphState>(ir)); }

std::shared_ptr<const Graph> ir_of(const fx::Graph& graph) {
  const auto snapshot = FxAccess::state(graph)->valid_snapshot();
  return {snapshot, &snapshot->ir};
}

}  // namespace taper::detail
