#include <algorithm>

#include "taper/compiler/fx/aliases.h"
#include "taper/compiler/fx/building.h"
#include "taper/compiler/fx/inference.h"
#include "taper/compiler/fx/passes.h"
#include "taper/compiler/graph/control.h"
#include "taper/compiler/graph/indirect.h"
#include "taper/core/base/fail.h"

namespace taper {
namespace detail {
namespace {

/// Numbers for symbols by name, since a pattern and its replacement each have their own.
using NamedNumbers = std::unordered_map<std::string, Scalar>;

std::optional<Scalar> with_numbers(const Scalar& expression, const NamedNumbers& numbers) {
  bool is_complete = true;
  const Scalar result = substitute(expression, [&](const Scalar& symbol) -> std::optional<Scalar> {
    const auto found = numbers.find(taper::to_string(symbol));
    is_complete = is_complete && found != numbers.end() && found->second.dtype() == symbol.dtype();
    return is_complete ? std::optional(found->second) : std::nullopt;
  });
  return is_complete ? std::optional(result) : std::nullopt;
}

/// One attempt to lay a pattern over a graph, from its last node backward.
class Overlay {
 public:
  Overlay(const GraphState& pattern, const GraphState& host, size_t pattern_size)
      : nodes(pattern_size, GraphState::none), pattern_(pattern), host_(host) {}

  bool fit(size_t anchor) {
    if (!pair_nodes(nodes.size() - 1, anchor)) return false;
    while (!pending_.empty()) {
      const size_t position = pending_.back();
      pending_.pop_back();
      const auto same = [&](const Argument& a, const Argument& b) { return pair_arguments(a, b); };
      if (!std::ranges::equal(pattern_.node(position).node.arguments,
                              host_.node(nodes[position]).node.arguments, same)) {
        return false;
      }
    }
    return std::ranges::all_of(formulas_, [&](const auto& pair) {
      const std::optional<Scalar> number = with_numbers(pair.first, numbers);
      return number && identical(*number, pair.second);
    });
  }

  bool covers(size_t id) const { return std::ranges::count(nodes, id) != 0; }

  /// The host's value for one of the pattern.
  size_t value_for(const Tensor& token) const {
    const GraphState::ValueEntry& entry = pattern_.value(pattern_.id_of(token));
    if (entry.producer == GraphState::none) return inputs_.at(key_of(token));
    return host_.id_of(host_.node(nodes[entry.producer]).node.results[entry.position]);
  }

  /// The host's node for each of the pattern.
  std::vector<size_t> nodes;
  NamedNumbers numbers;

 private:
  bool pair_nodes(size_t position, size_t id) {
    if (nodes[position] != GraphState::none) return nodes[position] == id;
    const Node& wanted = pattern_.node(position).node;
    const Node& found = host_.node(id).node;
    if (wanted.op != found.op || wanted.results.size() != found.results.size() || covers(id))
      return false;
    nodes[position] = id;
    pending_.push_back(position);
    return true;
  }

  bool pair_values(const Tensor& wanted, const Tensor& found) {
    if (!wanted.defined() || !found.defined()) return wanted.defined() == found.defined();
    const size_t id = host_.id_of(found);
    const GraphState::ValueEntry& own = pattern_.value(pattern_.id_of(wanted));
    if (own.producer != GraphState::none) {
      const GraphState::ValueEntry& other = host_.value(id);
      return other.producer != GraphState::none && other.position == own.position &&
             pair_nodes(own.producer, other.producer);
    }
    if (inputs_.emplace(key_of(wanted), id).first->second != id) return false;
    if (wanted.dim() != found.dim()) return true;
    return std::ranges::equal(wanted.sizes(), found.sizes(), [&](const SymInt& a, const SymInt& b) {
      return !is_symbol(a) || pair_numbers(a, b);
    });
  }

  bool pair_numbers(const Scalar& wanted, const Scalar& found) {
    if (wanted.is_constant()) return identical(wanted, found);
    if (is_symbol(wanted)) numbers.emplace(taper::to_string(wanted), found);
    formulas_.emplace_back(wanted, found);
    return true;
  }

  template <class T, class Same>
  static bool both(const Argument& a, const Argument& b, Same same) {
    return a.get_if<T>() != nullptr && b.get_if<T>() != nullptr &&
           same(*a.get_if<T>(), *b.get_if<T>());
  }

  bool pair_arguments(const Argument& a, const Argument& b) {
    const auto same_value = [&](const Tensor& x, const Tensor& y) { return pair_values(x, y); };
    const auto same_number = [&](const Scalar& x, const Scalar& y) { return pair_numbers(x, y); };
    const auto each = [](auto same) {
      return [same](const auto& x, const auto& y) { return std::ranges::equal(x, y, same); };
    };
    return both<Tensor>(a, b, same_value) || both<Tensors>(a, b, each(same_value)) ||
           both<Scalar>(a, b, same_number) || both<Shape>(a, b, each(same_number)) ||
           both<DType>(a, b, std::equal_to()) || both<std::string>(a, b, std::equal_to()) ||
           (a.is_none() && b.is_none());
  }

  const GraphState& pattern_;
  const GraphState& host_;
  std::vector<size_t> pending_;
  ValueMap<size_t> inputs_;
  std::vector<std::pair<Scalar, Scalar>> formulas_;
};

class PatternRewriter {
 public:
  PatternRewriter(const fx::Graph& pattern, const fx::Graph& replacement,
                  const std::function<bool(const fx::Match&)>& accepts)
      : pattern_(*ir_of(pattern)),
        pattern_state_(pattern_),
        replacement_(*ir_of(replacement)),
        accepts_(accepts) {
    if (pattern.inputs().size() != replacement.inputs().size() ||
        pattern_.outputs.size() != replacement_.outputs.size()) {
      fail<ValueError>("the pattern and its replacement must have as many inputs and outputs");
    }
    if (!pattern.attributes().empty() || !pattern_.writes.empty() || !replacement_.writes.empty())
      fail<ValueError>("a pattern has no attributes or writes, and a replacement has no writes");
    check_pattern();
  }

  fx::Graph rewrite(const fx::Graph& original) const {
    const auto ir = ir_of(original);
    const AliasGroups aliases(*ir);
    const fx::Graph graph = graph_from(*ir);
    // Nodes are numbered in order. A match lies behind its anchor, so later ones are never erased.
    for (size_t anchor = 0; anchor < ir->nodes.size(); ++anchor) {
      const fx::Node node = FxAccess::node(FxAccess::state(graph), anchor);
      const std::vector<fx::Graph> regions = node.regions();
      for (size_t i = 0; i < regions.size(); ++i) node.set_region(i, rewrite(regions[i]));
      if (ir->nodes[anchor].op != pattern_.nodes.back().op) continue;
      Overlay overlay(pattern_state_, *FxAccess::state(graph), pattern_.nodes.size());
      if (overlay.fit(anchor) &&
          can_move(*FxAccess::state(graph), overlay, aliases, ir->nodes.size()))
        replace(graph, overlay);
    }
    return graph;
  }

 private:
  void check_pattern() const {
    if (pattern_.nodes.empty()) fail<ValueError>("the pattern has no nodes");
    for (size_t i = 0; i < pattern_.inputs.size(); ++i) {
      if (!is_read(pattern_.inputs[i]))
        fail<ValueError>("no node of the pattern reads %{}", pattern_.labels[i].name);
    }
    for (const Node& node : pattern_.nodes) {
      if (!node.regions.empty() || !node.symbols.empty())
        fail<ValueError>("{}: a pattern's nodes have no regions, and define no symbols",
                         describe(node));
      if (&node != &pattern_.nodes.back() &&
          std::ranges::none_of(node.results, [&](const Tensor& x) { return is_read(x); })) {
        fail<ValueError>("{}: the pattern's last node does not depend on it", describe(node));
      }
    }
    for (const Tensor& output : pattern_.outputs) {
      if (pattern_state_.value(pattern_state_.id_of(output)).producer == GraphState::none)
        fail<ValueError>("a pattern's outputs are results of its nodes");
    }
  }

  bool is_read(const Tensor& token) const {
    const auto& uses = pattern_state_.value(pattern_state_.id_of(token)).uses;
    return !uses.empty() && uses.begin()->node < GraphState::writes_user;
  }

  /// Whether the match may be computed at its anchor, giving only the pattern's outputs.
  bool can_move(const GraphState& host, const Overlay& overlay, const AliasGroups& aliases,
                size_t original_count) const {
    for (const Tensor& input : pattern_.inputs) {
      if (overlay.covers(host.value(overlay.value_for(input)).producer)) return false;
    }
    for (size_t position = 0; position < overlay.nodes.size(); ++position) {
      const size_t id = overlay.nodes[position];
      const Node& node = host.node(id).node;
      if (id >= original_count || has_effect(node) || aliases.touches_changing(node) ||
          !node.symbols.empty()) {
        return false;
      }
      for (const Tensor& result : pattern_.nodes[position].results) {
        const bool is_output = std::ranges::count(pattern_.outputs, key_of(result), key_of) != 0;
        for (const GraphState::Use& use : host.value(overlay.value_for(result)).uses) {
          const bool is_later = use.node >= GraphState::writes_user ||
                                (use.node > overlay.nodes.back() && use.node < original_count);
          if (!overlay.covers(use.node) && !(is_output && is_later)) return false;
        }
      }
    }
    return true;
  }

  void replace(fx::Graph graph, const Overlay& overlay) const {
    const auto& state = FxAccess::state(graph);
    const auto handles = [&](const Tensors& tokens) {
      fx::Values values;
      for (const Tensor& token : tokens)
        values.push_back(FxAccess::value(state, overlay.value_for(token)));
      return values;
    };
    fx::Match match{handles(pattern_.inputs)};
    for (const size_t id : overlay.nodes) match.nodes.push_back(FxAccess::node(state, id));
    if (accepts_ && !accepts_(match)) return;

    const fx::Values old = handles(pattern_.outputs);
    const fx::Values fresh = insert_replacement(graph, match, overlay.numbers);
    std::vector<std::string> names;
    for (size_t i = 0; i < old.size(); ++i) {
      if (!could_agree(old[i].type(), fresh[i].type())) {
        fail<ValueError>("the replacement gives {} for %{}, which is {}",
                         to_string(fresh[i].type()), old[i].name(), to_string(old[i].type()));
      }
      names.push_back(old[i].name());
      old[i].replace_all_uses_with(fresh[i]);
    }
    std::for_each(match.nodes.rbegin(), match.nodes.rend(),
                  [&](const fx::Node& node) { graph.erase(node); });
    for (size_t i = 0; i < fresh.size(); ++i) {
      if (fresh[i].producer() && std::ranges::count(match.inputs, fresh[i]) == 0)
        fresh[i].set_name(names[i]);
    }
  }

  fx::Values insert_replacement(fx::Graph& graph, const fx::Match& match,
                                NamedNumbers numbers) const {
    const auto& state = FxAccess::state(graph);
    std::unordered_map<ValueKey, fx::Value> values;
    auto next = match.inputs.begin();
    for (size_t i = 0; i < replacement_.inputs.size(); ++i) {
      const Label& label = replacement_.labels[i];
      size_t id = label.attribute != nullptr ? state->find_attribute(*label.attribute)
                                             : FxAccess::id_in(state, *next++);
      if (id == GraphState::none) id = state->add_attribute(label.name, *label.attribute);
      values.emplace(key_of(replacement_.inputs[i]), FxAccess::value(state, id));
    }
    const auto point = graph.inserting_before(match.nodes.back());
    for (const Node& node : replacement_.nodes) {
      const fx::Node made = copy_node(graph, node, values, numbers);
      const fx::Values results = made.results();
      if (results.size() != node.results.size())
        fail<ValueError>("{} gives {} results here", describe(node), results.size());
      for (size_t i = 0; i < results.size(); ++i)
        values.emplace(key_of(node.results[i]), results[i]);
      const std::vector<Scalar> symbols = made.symbols();
      for (size_t i = 0; i < std::min(symbols.size(), node.symbols.size()); ++i)
        numbers.insert_or_assign(taper::to_string(node.symbols[i]), symbols[i]);
    }
    fx::Values outputs;
    for (const Tensor& output : replacement_.outputs) outputs.push_back(values.at(key_of(output)));
    return outputs;
  }

  static fx::Node copy_node(const fx::Graph& graph, const Node& node,
                            const std::unordered_map<ValueKey, fx::Value>& values,
                            const NamedNumbers& numbers) {
    if (!node.regions.empty()) fail<ValueError>("{}: a replacement has no regions", describe(node));
    const auto matched_value = [&](const Tensor& token) { return values.at(key_of(token)); };
    const auto matched_number = [&](const Scalar& expression) {
      const std::optional<Scalar> number = with_numbers(expression, numbers);
      if (!number) fail<ValueError>("{}: the pattern does not give {}", describe(node), expression);
      return *number;
    };
    const ResolvedCall call{
        node.op, to_toolkit(node.op->schema, node.arguments, matched_value, matched_number)};
    fx::NodeOptions options;
    if (node.op == &call_operator()) options.types.emplace(node.results.size());
    return add_call(graph, call, options);
  }

  Graph pattern_;
  GraphState pattern_state_;
  Graph replacement_;
  const std::function<bool(const fx::Match&)>& accepts_;
};

}  // namespace
}  // namespace detail

fx::Graph fx::replace_pattern(const Graph& graph, const Graph& pattern, const Graph& replacement,
                              const std::function<bool(const Match&)>& accepts) {
  return detail::PatternRewriter(pattern, replacement, accepts).rewrite(graph);
}

}  // namespace taper
