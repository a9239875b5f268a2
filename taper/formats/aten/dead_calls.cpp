#include "taper/formats/aten/dead_calls.h"

#include <algorithm>
#include <unordered_set>

#include "taper/formats/aten/binding.h"
#include "taper/ops/registry.h"

namespace taper::detail::aten {
namespace {

using NameSet = std::unordered_set<std::string>;

void add_names(const Value& value, NameSet& names) {
  if (const auto* name = value.get_if<Name>()) names.insert(name->text);
  if (const auto* list = value.get_if<Values>()) {
    for (const Value& item : *list) add_names(item, names);
  }
}

NameSet names_read_by(const Call& call) {
  NameSet names;
  for (const Value& argument : call.arguments) add_names(argument, names);
  for (const auto& [keyword, value] : call.keywords) add_names(value, names);
  return names;
}

bool share_a_name(const NameSet& few, const NameSet& many) {
  return std::ranges::any_of(few, [&](const std::string& name) { return many.contains(name); });
}

/// Whether a call is sure to do nothing but give its results. Of an operator that Taper lacks, only
/// ATen's rules for names tell that.
bool only_gives_results(const Call& call) {
  const std::string_view target = call.target;
  if (target == "aten._assert_tensor_metadata.default" || target == "operator.getitem") return true;
  if (call.result.is_none() || !(target.starts_with("aten.") || target.starts_with("prims.")))
    return false;
  // These change without a mark in the operator's name.
  const auto is_state = [](const auto& keyword) {
    return keyword.first.starts_with("running_") || keyword.first == "noise";
  };
  if (std::ranges::any_of(call.keywords, is_state)) return false;
  if (const Operator* op = Registry::instance().find(schema_name(target)))
    return !op->writes_arguments();
  const size_t dot = target.rfind('.');
  const std::string_view overload = target.substr(dot + 1);
  const bool is_functional_overload =
      overload == "default" || overload == "int" || overload == "dim" ||
      ((overload.starts_with("Tensor") || overload.starts_with("Scalar")) &&
       overload.find("out") == std::string_view::npos);
  return is_functional_overload && target[dot - 1] != '_';
}

}  // namespace

Graph without_dead_unsupported_calls(Graph graph) {
  NameSet needed;
  add_names({graph.outputs}, needed);
  std::vector<bool> is_dead(graph.calls.size());
  for (size_t i = graph.calls.size(); i-- > 0;) {
    Call& call = graph.calls[i];
    for (Value& argument : call.arguments) {
      if (const auto* subgraph = argument.get_if<std::shared_ptr<const Graph>>())
        argument = {std::make_shared<const Graph>(without_dead_unsupported_calls(**subgraph))};
    }
    NameSet results;
    add_names(call.result, results);
    is_dead[i] = only_gives_results(call) && !share_a_name(results, needed);
    if (!is_dead[i]) needed.merge(names_read_by(call));
  }

  // The other dead calls stay, since they may throw as they would in PyTorch.
  NameSet dropped;
  std::vector<Call> kept;
  for (size_t i = 0; i < graph.calls.size(); ++i) {
    Call& call = graph.calls[i];
    if (is_dead[i] &&
        (share_a_name(names_read_by(call), dropped) || !find_unsupported(call).empty())) {
      add_names(call.result, dropped);
    } else {
      kept.push_back(std::move(call));
    }
  }
  graph.calls = std::move(kept);
  return graph;
}

}  // namespace taper::detail::aten
