// Submodules take and return only what the graph's nodes do, so that one of tensors is a function
// of tensors. A number that crosses between them, and is not a size, travels as a tensor too.

#include <algorithm>
#include <queue>

#include "taper/compiler/fx/aliases.h"
#include "taper/compiler/fx/building.h"
#include "taper/compiler/fx/passes.h"
#include "taper/compiler/fx/symbol_values.h"
#include "taper/compiler/graph/control.h"
#include "taper/compiler/graph/indirect.h"
#include "taper/compiler/graph/recording.h"
#include "taper/core/base/fail.h"
#include "taper/core/base/join.h"
#include "taper/ops/handles.h"

namespace taper {
namespace detail {
namespace {

struct Piece {
  int64_t id = 0;
  std::vector<const Node*> nodes;
  /// What it reads but does not define, in order of first use.
  Tensors operands;
  std::vector<Scalar> numbers;
  /// What it defines for others.
  Tensors results;
  std::vector<Scalar> exported_numbers;
  /// The positions of the pieces that must run first.
  std::set<size_t> predecessors;
};

/// The symbols whose values a node needs when it runs. Those in its types only describe.
void for_each_needed_symbol(const Node& node, const std::function<void(const Scalar&)>& visit) {
  for (const Scalar& symbol : symbols_read_by({node.op, node.arguments})) visit(symbol);
  for (const auto& region : node.regions) {
    const SymbolSet outer(region->symbols.begin(), region->symbols.end());
    for (const Node& inner : region->nodes) {
      for_each_needed_symbol(inner, [&](const Scalar& symbol) {
        if (outer.contains(symbol)) visit(symbol);
      });
    }
  }
}

Node carrier_of(const Scalar& number) {
  Node node = make_node(full_operator(), std::array<Argument, 3>{Shape(), number, number.dtype()});
  node.labels = {{taper::to_string(number)}};
  return node;
}

class Splitter {
 public:
  Splitter(const fx::Graph& graph, const fx::SplitOptions& options)
      : graph_(*ir_of(graph)), state_(graph_), options_(options) {}

  fx::Graph split(const std::vector<int64_t>& ids) {
    assign(ids);
    for (size_t position = 0; position < pieces_.size(); ++position) find_operands(position);
    find_results();
    order_effects();

    parent_ = {graph_.symbols, graph_.inputs, {}, graph_.outputs, graph_.writes, graph_.labels};
    for (const size_t position : running_order()) add_call_of(pieces_[position]);
    drop_unused_attributes(parent_);
    return graph_from(parent_);
  }

 private:
  void assign(const std::vector<int64_t>& ids) {
    ensure(ids.size() == graph_.nodes.size(), "each node has a partition");
    std::unordered_map<int64_t, size_t> positions;
    for (size_t i = 0; i < ids.size(); ++i) {
      const auto [position, is_new] = positions.emplace(ids[i], pieces_.size());
      if (is_new) pieces_.push_back({ids[i]});
      pieces_[position->second].nodes.push_back(&graph_.nodes[i]);
      piece_of_node_.push_back(position->second);
      for (const Scalar& symbol : graph_.nodes[i].symbols)
        definers_.emplace(symbol, position->second);
    }
  }

  size_t piece_of(const Tensor& value) const {
    const size_t producer = state_.value(state_.id_of(value)).producer;
    return producer != GraphState::none ? piece_of_node_[producer] : GraphState::none;
  }

  const Label& label_of(const Tensor& value) const { return state_.label(state_.id_of(value)); }

  void find_operands(size_t position) {
    Piece& piece = pieces_[position];
    ValueSet seen;
    SymbolSet known;
    for (const Node* node : piece.nodes) {
      known.insert(node->symbols.begin(), node->symbols.end());
      for_each_tensor(node->arguments, [&](const Tensor& value) {
        const size_t source = piece_of(value);
        if (source == position || !seen.insert(key_of(value)).second) return;
        piece.operands.push_back(value);
        for (const SymInt& size : value.sizes()) {
          if (const std::optional<Scalar> symbol = symbol_given_by(size)) known.insert(*symbol);
        }
        if (source == GraphState::none) return;
        piece.predecessors.insert(source);
        shared_.insert(key_of(value));
      });
    }
    for (const Node* node : piece.nodes) {
      for_each_needed_symbol(*node, [&](const Scalar& symbol) {
        if (!known.insert(symbol).second) return;
        piece.numbers.push_back(symbol);
        const auto definer = definers_.find(symbol);
        if (definer == definers_.end()) return;
        piece.predecessors.insert(definer->second);
        shared_numbers_.insert(symbol);
      });
    }
  }

  void find_results() {
    for (const Tensor& root : roots_of(graph_)) shared_.insert(key_of(root));
    for (size_t i = 0; i < graph_.nodes.size(); ++i) {
      Piece& piece = pieces_[piece_of_node_[i]];
      for (const Tensor& result : graph_.nodes[i].results) {
        if (shared_.contains(key_of(result))) piece.results.push_back(result);
      }
      for (const Scalar& symbol : graph_.nodes[i].symbols) {
        if (shared_numbers_.contains(symbol)) piece.exported_numbers.push_back(symbol);
      }
    }
  }

  void order_effects() {
    const AliasGroups aliases(graph_);
    std::optional<size_t> previous;
    for (size_t i = 0; i < graph_.nodes.size(); ++i) {
      if (!has_effect(graph_.nodes[i]) && !aliases.touches_changing(graph_.nodes[i])) continue;
      const size_t position = piece_of_node_[i];
      if (previous && *previous != position) pieces_[position].predecessors.insert(*previous);
      previous = position;
    }
  }

  /// Of the pieces that can run, the one whose first node is earliest goes next.
  std::vector<size_t> running_order() const {
    std::vector<size_t> waiting_for;
    std::vector<std::vector<size_t>> successors(pieces_.size());
    std::priority_queue<size_t, std::vector<size_t>, std::greater<>> ready;
    for (size_t position = 0; position < pieces_.size(); ++position) {
      for (const size_t other : pieces_[position].predecessors)
        successors[other].push_back(position);
      if (waiting_for.emplace_back(pieces_[position].predecessors.size()) == 0)
        ready.push(position);
    }
    std::vector<size_t> order;
    while (!ready.empty()) {
      order.push_back(ready.top());
      ready.pop();
      for (const size_t next : successors[order.back()]) {
        if (--waiting_for[next] == 0) ready.push(next);
      }
    }
    if (order.size() != pieces_.size()) fail_cycle(waiting_for);
    return order;
  }

  [[noreturn]] void fail_cycle(const std::vector<size_t>& waiting_for) const {
    const auto is_stuck = [&](size_t position) { return waiting_for[position] != 0; };
    const auto blocker_of = [&](size_t position) {
      return *std::ranges::find_if(pieces_[position].predecessors, is_stuck);
    };
    size_t start = 0;
    while (!is_stuck(start)) ++start;
    for (std::vector<bool> seen(pieces_.size()); !seen[start]; start = blocker_of(start))
      seen[start] = true;
    std::vector<std::string> ids = {std::to_string(pieces_[start].id)};
    for (size_t next = blocker_of(start); next != start; next = blocker_of(next))
      ids.push_back(std::to_string(pieces_[next].id));
    fail<ValueError>(
        "the partitions form a cycle, by their values or the order of their effects: {} needs {}",
        join(ids, " needs "), ids.front());
  }

  /// The parent's value that holds a number.
  Tensor carrier_for(const Scalar& symbol) {
    const auto [carrier, is_new] = carriers_.try_emplace(symbol);
    if (is_new) carrier->second = parent_.nodes.emplace_back(carrier_of(symbol)).results[0];
    return carrier->second;
  }

  /// Adds the piece's inputs to `body`, and their values to `call`.
  void pass_operands(const Piece& piece, Graph& body, Node& call) {
    const auto pass = [&](const Tensor& value, Label label) {
      if (!options_.keep_input_names) label.name = fmt::format("arg_{}", call.arguments.size() - 1);
      body.inputs.push_back(value);
      body.labels.push_back(std::move(label));
      call.arguments.emplace_back(value);
    };
    for (const Tensor& operand : piece.operands) {
      const Label& label = label_of(operand);
      if (label.attribute != nullptr && label.type &&
          label.type->kind() == fx::Type::Kind::Object) {
        body.inputs.push_back(operand);
        body.labels.push_back(label);
      } else {
        pass(operand, {label.name, label.type});
      }
    }
    for (const Scalar& symbol : piece.numbers)
      pass(carrier_for(symbol), symbol_input_label(taper::to_string(symbol), symbol));
  }

  void add_call_of(const Piece& piece) {
    Node call{.op = &call_operator(),
              .arguments = {Argument()},
              .origin = piece.nodes.front()->origin,
              .effects = {.has_effect = true, .returns_aliases = true}};
    call.location = piece.nodes.front()->location;
    Graph body{.outputs = piece.results};
    pass_operands(piece, body, call);
    for (const Node* node : piece.nodes) {
      call.effects.writes_operands |= node->effects.writes_operands;
      for (Label& label : body.nodes.emplace_back(*node).labels)
        label.name = options_.keep_node_names ? label.name : node->op->schema.name;
    }
    for (const Tensor& result : piece.results) {
      call.results.push_back(result);
      call.labels.push_back(label_of(result));
    }
    for (const Scalar& symbol : piece.exported_numbers) {
      const Node& carrier = body.nodes.emplace_back(carrier_of(symbol));
      body.outputs.push_back(carriers_[symbol] = carrier.results[0]);
      call.results.push_back(carrier.results[0]);
      call.labels.push_back(carrier.labels[0]);
    }

    Label& label = parent_.labels.emplace_back(
        attribute_label(fmt::format("submod_{}", piece.id), graph_from(body)));
    call.arguments[0] = parent_.inputs.emplace_back(make_token(fx::Type::Kind::Object, label));
    parent_.nodes.push_back(std::move(call));
  }

  Graph graph_;
  GraphState state_;
  const fx::SplitOptions& options_;
  std::vector<Piece> pieces_;
  std::vector<size_t> piece_of_node_;
  SymbolMap<size_t> definers_;
  /// What is used outside the piece that defines it.
  ValueSet shared_;
  SymbolSet shared_numbers_;
  Graph parent_;
  SymbolMap<Tensor> carriers_;
};

}  // namespace
}  // namespace detail

fx::Graph fx::split_module(const Graph& graph,
                           const std::function<int64_t(const Node&)>& partition_of,
                           const SplitOptions& options) {
  if (!partition_of) detail::fail<ValueError>("split_module: the function is empty");
  detail::Splitter splitter(graph, options);
  std::vector<int64_t> ids;
  for (const Node& node : graph.nodes()) ids.push_back(partition_of(node));
  return splitter.split(ids);
}

}  // namespace taper
