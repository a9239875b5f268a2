// The passes that remove nodes: dead code, common subexpressions and constants.

#include <algorithm>

#include "taper/compiler/fx/abstract_eval.h"
#include "taper/compiler/fx/aliases.h"
#include "taper/compiler/fx/passes.h"
#include "taper/compiler/fx/state.h"
#include "taper/compiler/graph/control.h"
#include "taper/compiler/graph/recording.h"
#include "taper/core/tensor/real_mode.h"

namespace taper {
namespace detail {
namespace {

void simplify_regions(Node& node, Graph (*simplify)(Graph)) {
  for (auto& region : node.regions) {
    Graph simpler = simplify(*region);
    simpler.symbols = free_symbols(simpler);
    region = std::make_shared<const Graph>(std::move(simpler));
  }
}

Graph without_dead_code(Graph graph) {
  ValueSet values;
  SymbolSet symbols;
  const auto need = [&](const Tensor& value) { values.insert(key_of(value)); };
  const auto is_needed = [&](const Node& node) {
    return std::ranges::any_of(node.results,
                               [&](const Tensor& x) { return values.contains(key_of(x)); }) ||
           std::ranges::any_of(node.symbols, [&](const Scalar& s) { return symbols.contains(s); });
  };
  std::ranges::for_each(roots_of(graph), need);
  std::for_each(graph.nodes.rbegin(), graph.nodes.rend(), [&](Node& node) {
    if (!is_needed(node) && !has_effect(node)) {
      node.op = nullptr;
      return;
    }
    simplify_regions(node, without_dead_code);
    for_each_tensor(node.arguments, need);
    for (const Scalar& symbol : symbols_read_by(node)) symbols.insert(symbol);
  });
  std::erase_if(graph.nodes, [](const Node& node) { return node.op == nullptr; });
  drop_unused_attributes(graph);
  return graph;
}

class Merger {
 public:
  explicit Merger(const Graph& graph) : aliases_(graph), is_returned_(aliases_.size()) {
    for (const Tensor& output : graph.outputs) is_returned_[aliases_.group_of(output)] = true;
  }

  static Graph without_repeats(Graph graph) {
    Merger merger(graph);
    for (Node& node : graph.nodes) {
      if (merger.merge(node)) node.op = nullptr;
    }
    std::erase_if(graph.nodes, [](const Node& node) { return node.op == nullptr; });
    for (Tensor& output : graph.outputs) output = merger.current(output);
    for (Graph::Write& write : graph.writes) write.value = merger.current(write.value);
    return graph;
  }

 private:
  const Tensor& current(const Tensor& value) const {
    const auto found = replacements_.find(key_of(value));
    return found != replacements_.end() ? found->second : value;
  }

  /// Updates the node's arguments. Returns whether an earlier node takes its place.
  bool merge(Node& node) {
    node.arguments = map_tensors(node.arguments, [&](const Tensor& x) { return current(x); });
    simplify_regions(node, without_repeats);
    if (has_effect(node) || !node.regions.empty() || !node.symbols.empty() ||
        aliases_.touches_changing(node)) {
      return false;
    }
    const Node* earlier = seen_.find(*node.op, node.arguments, node.backward_depth);
    if (earlier == nullptr) seen_.append(node);
    const auto stay_apart = [&](const Tensor& a, const Tensor& b) {
      const size_t first = aliases_.group_of(a);
      const size_t second = aliases_.group_of(b);
      return first == second || !is_returned_[first] || !is_returned_[second];
    };
    // Outputs in memory of their own must keep it.
    if (earlier == nullptr || !std::ranges::equal(earlier->results, node.results, stay_apart))
      return false;
    for (size_t i = 0; i < node.results.size(); ++i) {
      replacements_.emplace(key_of(node.results[i]), earlier->results[i]);
      if (is_returned_[aliases_.group_of(node.results[i])])
        is_returned_[aliases_.group_of(earlier->results[i])] = true;
    }
    return true;
  }

  AliasGroups aliases_;
  std::vector<bool> is_returned_;
  Recording seen_;
  ValueMap<Tensor> replacements_;
};

class Folder {
 public:
  Folder(const Graph& graph, const fx::FoldOptions& options)
      : graph_(graph), options_(options), aliases_(graph) {}

  Graph fold() {
    if (options_.freeze) take_attributes();
    Graph rest{graph_.symbols, graph_.inputs, {}, graph_.outputs, graph_.writes, graph_.labels};
    for (const Node& node : graph_.nodes) {
      if (!is_constant(node)) {
        rest.nodes.push_back(node);
        continue;
      }
      constant_part_.nodes.push_back(node);
      for (size_t i = 0; i < node.results.size(); ++i) {
        constants_.insert(key_of(node.results[i]));
        rest.inputs.push_back(node.results[i]);
        rest.labels.push_back(
            {.name = node.labels[i].name, .attribute = std::make_shared<const fx::Argument>()});
      }
    }
    drop_unused_attributes(rest);
    fill_attributes(rest);
    return rest;
  }

 private:
  void take_attributes() {
    ValueSet written;
    for (const Graph::Write& write : graph_.writes)
      written.insert(key_of(graph_.inputs[write.input]));
    for (size_t i = 0; i < graph_.inputs.size(); ++i) {
      const auto& content = graph_.labels[i].attribute;
      if (content == nullptr || content->kind() != fx::Argument::Kind::Tensor ||
          content->tensor().requires_grad() || written.contains(key_of(graph_.inputs[i]))) {
        continue;
      }
      constants_.insert(key_of(graph_.inputs[i]));
      constant_part_.inputs.push_back(graph_.inputs[i]);
      constant_part_.labels.push_back(graph_.labels[i]);
    }
  }

  bool is_constant(const Node& node) const {
    bool has_constant_operands = true;
    for_each_tensor(node.arguments, [&](const Tensor& operand) {
      has_constant_operands = has_constant_operands && constants_.contains(key_of(operand));
    });
    // The caller may change what is returned, so that is made anew on each run.
    const auto can_be_kept = [&](const Tensor& result) {
      return !aliases_.is_returned(result) &&
             result.numel() <= options_.max_bytes / itemsize(result.dtype());
    };
    return has_constant_operands && !has_effect(node) && !aliases_.touches_changing(node) &&
           node.symbols.empty() && symbols_read_by(node).empty() &&
           std::ranges::none_of(node.labels,
                                [](const Label& label) { return label.type.has_value(); }) &&
           std::ranges::all_of(node.results, can_be_kept);
  }

  void fill_attributes(Graph& rest) {
    ValueSet given;
    for (const Tensor& input : graph_.inputs) given.insert(key_of(input));
    std::vector<Label*> unfilled;
    for (size_t i = 0; i < rest.inputs.size(); ++i) {
      if (given.contains(key_of(rest.inputs[i]))) continue;
      constant_part_.outputs.push_back(rest.inputs[i]);
      unfilled.push_back(&rest.labels[i]);
    }
    const Tensors values = graph_from(without_dead_code(std::move(constant_part_)))({});
    for (size_t i = 0; i < values.size(); ++i)
      *unfilled[i] = attribute_label(unfilled[i]->name, values[i]);
  }

  const Graph& graph_;
  const fx::FoldOptions& options_;
  AliasGroups aliases_;
  ValueSet constants_;
  Graph constant_part_;
};

}  // namespace
}  // namespace detail

fx::Graph fx::eliminate_dead_code(const Graph& graph) {
  return graph_from(detail::without_dead_code(*detail::ir_of(graph)));
}

fx::Graph fx::eliminate_common_subexpressions(const Graph& graph) {
  return graph_from(detail::Merger::without_repeats(*detail::ir_of(graph)));
}

fx::Graph fx::fold_constants(const Graph& graph, const FoldOptions& options) {
  const detail::RealMode real;
  return graph_from(detail::Folder(*detail::ir_of(graph), options).fold());
}

}  // namespace taper
