#include "taper/compiler/schedule/rows/loops.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "taper/compiler/graph/recording.h"
#include "taper/compiler/schedule/layout.h"
#include "taper/compiler/schedule/rows/costs.h"
#include "taper/compiler/schedule/rows/grouping.h"
#include "taper/compiler/schedule/rows/recompute.h"
#include "taper/core/tensor/dispatch.h"
#include "taper/ops/handles.h"
#include "taper/ops/view/copy.h"

namespace taper::detail::schedule {
namespace {

using Passing = RowLoop::Passing;

/// The nodes that make new states of inputs. They keep their place among the checks, and stay
/// outside the loops so that they can work in place.
std::unordered_set<const Node*> find_updates(const Graph& graph, const Dataflow& flow) {
  std::unordered_set<const Node*> updates;
  for (const Graph::Write& write : graph.writes) {
    const Node* node = flow.producer(flow.root_of(write.value));
    while (node != nullptr && updates.insert(node).second && node->op->form == Form::Write) {
      const Tensor base = writes_of(*node).base;
      node = base.defined() ? flow.producer(flow.root_of(base)) : nullptr;
    }
  }
  return updates;
}

/// Goes through the groups from the last, so that each knows what is needed of it.
class LoopExtractor {
 public:
  LoopExtractor(const Dataflow& flow, const RowStructure& rows, const TargetInfo& target)
      : flow_(flow), rows_(rows), block_sizes_(choose_block_sizes(rows, flow, target)) {}

  LoopedGraph run(const Graph& graph, const std::vector<NodeGroup>& groups) {
    looped_.graph = {graph.symbols, graph.inputs, {}, graph.outputs, graph.writes};
    for (const Tensor& root : roots_of(graph)) needed_.insert(key_of(root));
    for (const NodeGroup& group : std::views::reverse(groups)) {
      if (group.is_loop) {
        extract(group.nodes);
      } else if (is_needed(*group.nodes.front())) {
        add(*group.nodes.front());
      }
    }
    std::ranges::reverse(looped_.graph.nodes);
    return std::move(looped_);
  }

 private:
  /// A loop, and the arguments and results of its node.
  struct Draft {
    RowLoop loop;
    Tensors arguments;
    Results results;
    /// A value that the body reads both whole and by rows is two of its values.
    ValueMap<Tensor> tables;
  };

  bool is_needed(const Node& node) const {
    return node.op->is_check || std::ranges::any_of(node.results, [&](const Tensor& value) {
             return needed_.contains(key_of(value)) || kept_.contains(key_of(value));
           });
  }

  void add(Node node) {
    for_each_tensor(node.arguments, [&](const Tensor& value) { needed_.insert(key_of(value)); });
    looped_.graph.nodes.push_back(std::move(node));
  }

  bool depends_on_member(const Tensor& value, const std::set<const Node*>& members) const {
    return members.contains(flow_.producer(flow_.root_of(value)));
  }

  /// The nodes that the loop runs. They lie in one vector, so these are in the graph's order.
  std::set<const Node*> choose_nodes(const std::vector<const Node*>& group) const {
    const std::set<const Node*> members(group.begin(), group.end());
    std::vector<const Node*> pending;
    std::ranges::copy_if(group, std::back_inserter(pending),
                         [&](const Node* node) { return is_needed(*node); });
    std::set<const Node*> nodes(pending.begin(), pending.end());
    Tensors wanted;
    while (!pending.empty()) {
      const Node* node = pending.back();
      pending.pop_back();
      for (const Tensor& operand : rows_.nodes.at(node).operands) {
        if (!depends_on_member(operand, members)) {
          wanted.push_back(operand);
        } else if (nodes.insert(flow_.producer(operand)).second) {
          pending.push_back(flow_.producer(operand));
        }
      }
    }
    for (const Node* node : choose_recomputed(wanted, kept_, rows_, flow_)) nodes.insert(node);
    return nodes;
  }

  /// The tensor in which all blocks of a value lie between two loops.
  const Tensor& kept_form(const Tensor& value) {
    const auto [found, is_new] = kept_forms_.try_emplace(key_of(value));
    if (is_new) {
      const RowAxis& axis = rows_.axes.at(key_of(value));
      const int64_t block = block_sizes_.at(axis.rows);
      const SymInt blocks = (axis.rows + (block - 1)) / block;
      found->second =
          make_fake({value.dtype(), {blocks * (block * axis.row_length(value.sizes()))}, {1}});
      kept_.insert(key_of(value));
    }
    return found->second;
  }

  static void add_input(Draft& draft, const Tensor& inner, const Tensor& outer, Passing passing) {
    draft.loop.body.inputs.push_back(inner);
    draft.loop.inputs.push_back(passing);
    draft.arguments.push_back(outer);
  }

  static void add_output(Draft& draft, const Tensor& inner, const Tensor& outer, Passing passing) {
    draft.loop.body.outputs.push_back(inner);
    draft.loop.outputs.push_back(passing);
    draft.results.push_back(outer);
  }

  /// A scatter transposes its rows from a buffer that has them in order.
  static void lay_out_values(Draft& draft, Node& scatter) {
    const auto* values = scatter.arguments[4].get_if<Tensor>();
    if (values == nullptr || !draft.loop.axes.contains(key_of(*values))) return;
    const Tensor dense =
        make_fake(dense_like({values->dtype(), values->sizes(), Shape(values->dim())}));
    draft.loop.axes.emplace(key_of(dense), draft.loop.axes.at(key_of(*values)));
    draft.loop.kinds.emplace(key_of(dense), RowNode::Kind::Plain);
    draft.loop.body.nodes.push_back({.op = &convert_operator(),
                                     .arguments = {*values, dense.dtype(), dense.strides()},
                                     .results = {dense}});
    scatter.arguments[4] = dense;
  }

  void add_to_body(Draft& draft, const Node& original) {
    const RowNode& row = rows_.nodes.at(&original);
    for (const Tensor& operand : row.operands) {
      if (!draft.loop.axes.emplace(key_of(operand), rows_.axes.at(key_of(operand))).second)
        continue;
      if (is_made_in_lanes(operand, rows_, flow_)) {
        add_input(draft, operand, kept_form(operand), Passing::Kept);
      } else {
        add_input(draft, operand, operand, Passing::Rows);
      }
    }
    Node node = original;
    node.arguments = map_tensors(node.arguments, [&](const Tensor& value) {
      if (std::ranges::count(row.tables, key_of(value), key_of) == 0) return value;
      const auto [table, is_new] = draft.tables.try_emplace(key_of(value));
      if (is_new)
        add_input(draft, table->second = make_fake(type_of(value)), value, Passing::Table);
      return table->second;
    });
    if (row.kind == RowNode::Kind::Scatter) lay_out_values(draft, node);
    const ValueKey result = key_of(node.results.front());
    draft.loop.axes.emplace(result, row.axis);
    draft.loop.kinds.emplace(result, row.kind);
    draft.loop.body.nodes.push_back(std::move(node));
  }

  void extract(const std::vector<const Node*>& group) {
    const SymInt& rows = rows_.nodes.at(group.front()).axis.rows;
    Draft draft{{rows, block_sizes_.at(rows)}};
    const std::set<const Node*> nodes = choose_nodes(group);
    if (nodes.empty()) return;
    for (const Node* node : group) {
      const Tensor& value = node->results.front();
      const bool is_scatter = rows_.nodes.at(node).kind == RowNode::Kind::Scatter;
      if (needed_.contains(key_of(value)))
        add_output(draft, value, value, is_scatter ? Passing::Table : Passing::Rows);
      if (kept_.contains(key_of(value))) add_output(draft, value, kept_form(value), Passing::Kept);
    }
    for (const Node* node : nodes) add_to_body(draft, *node);
    add({.op = &row_loop_operator(),
         .arguments = {draft.arguments, std::ssize(looped_.loops)},
         .results = draft.results});
    looped_.loops.push_back(std::move(draft.loop));
  }

  const Dataflow& flow_;
  const RowStructure& rows_;
  SymbolMap<int64_t> block_sizes_;
  LoopedGraph looped_;
  // What later groups need in the usual layout, and what they need kept.
  ValueSet needed_;
  ValueSet kept_;
  ValueMap<Tensor> kept_forms_;
};

}  // namespace

const Operator& row_loop_operator() {
  static const Operator op{.form = Form::Host, .is_check = true};
  return op;
}

std::optional<LoopedGraph> form_row_loops(const Graph& graph, const Backend& backend) {
  const auto has_rows = [](const Node& node) {
    return node.op == &take_operator() || node.op == &put_operator() ||
           is_batch_of_small_matmuls(node);
  };
  // A wait for a collective could fall within a loop.
  const auto is_collective = [](const Node& node) { return node.op->start != nullptr; };
  if (backend.target().rows_per_block == 0 || std::ranges::none_of(graph.nodes, has_rows) ||
      std::ranges::any_of(graph.nodes, is_collective))
    return std::nullopt;

  const Dataflow flow(graph);
  const std::unordered_set<const Node*> updates = find_updates(graph, flow);
  const RowStructure rows = find_rows(flow, updates, backend);
  if (rows.nodes.empty()) return std::nullopt;
  return LoopExtractor(flow, rows, backend.target()).run(graph, group_by_loop(flow, rows, updates));
}

}  // namespace taper::detail::schedule
