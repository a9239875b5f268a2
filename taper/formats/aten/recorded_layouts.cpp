#include "taper/formats/aten/recorded_layouts.h"

#include <algorithm>
#include <array>
#include <unordered_map>

#include "taper/formats/aten/binding.h"
#include "taper/ops/registry.h"

namespace taper::detail::aten {
namespace {

template <class Visit>
void for_each_name_in(const Value& value, const Visit& visit) {
  if (const auto* name = value.get_if<Name>()) visit(*name);
  if (const auto* list = value.get_if<Values>()) {
    for (const Value& item : *list) for_each_name_in(item, visit);
  }
}

const Value* given_for(const Call& call, const Schema& schema, size_t position) {
  if (position < call.arguments.size()) return &call.arguments[position];
  const auto found = std::ranges::find(call.keywords, schema.parameters[position].name,
                                       &std::pair<std::string, Value>::first);
  return found != call.keywords.end() ? &found->second : nullptr;
}

/// What a graph does to each tensor that it is given or makes, through any of its possible aliases.
class AliasUses {
 public:
  struct Use {
    bool may_be_copied = false;
    bool is_written = false;
    bool is_written_after_copy = false;
  };

  explicit AliasUses(const Graph& graph) {
    for (const Call& call : graph.calls) {
      if (runs_inline(call)) note_subgraph(call);
      const std::string name = schema_name(call.target);
      if (Registry::instance().find(name) != nullptr)
        note_operator(call, Registry::instance().signature(name));
    }
  }

  Use of(const std::string& root) const {
    const auto found = uses_.find(root);
    return found != uses_.end() ? found->second : Use();
  }

 private:
  const std::string& root_of(const std::string& name) const {
    const auto found = roots_.find(name);
    return found != roots_.end() ? found->second : name;
  }

  void note(const Value& tensors, const Use& later) {
    for_each_name_in(tensors, [&](const Name& name) {
      Use& use = uses_[root_of(name.text)];
      use.is_written_after_copy |=
          later.is_written_after_copy || (use.may_be_copied && later.is_written);
      use.may_be_copied |= later.may_be_copied;
      use.is_written |= later.is_written;
    });
  }

  void note_operator(const Call& call, const Schema& schema) {
    bool writes_other = false;
    for (size_t i = 0; i < schema.parameters.size(); ++i) {
      const Value* given = schema.parameters[i].is_written ? given_for(call, schema, i) : nullptr;
      if (given == nullptr) continue;
      note(*given, {.is_written = true});
      writes_other |= i > 0;
    }
    if (writes_other || !schema.may_return_alias() || schema.parameters.empty()) return;
    const Value* self = given_for(call, schema, 0);
    const Name* source = self != nullptr ? self->get_if<Name>() : nullptr;
    if (source == nullptr) return;
    constexpr auto copiers = std::to_array<std::string_view>(
        {"reshape", "reshape_as", "flatten", "ravel", "contiguous"});
    if (std::ranges::count(copiers, schema.name) != 0) note(*self, {.may_be_copied = true});
    const std::string root = root_of(source->text);
    for_each_name_in(call.result, [&](const Name& alias) { roots_[alias.text] = root; });
  }

  /// The last arguments are the subgraph's inputs.
  void note_subgraph(const Call& call) {
    for (const Value& argument : call.arguments) {
      const auto* subgraph = argument.get_if<std::shared_ptr<const Graph>>();
      if (subgraph == nullptr || (*subgraph)->inputs.size() > call.arguments.size()) continue;
      const std::vector<std::string>& inputs = (*subgraph)->inputs;
      const AliasUses inner(**subgraph);
      for (size_t i = 0; i < inputs.size(); ++i)
        note(call.arguments[call.arguments.size() - inputs.size() + i], inner.of(inputs[i]));
    }
  }

  std::unordered_map<std::string, std::string> roots_;
  std::unordered_map<std::string, Use> uses_;
};

}  // namespace

std::optional<Dims> dense_order_of(const TensorType& layout) {
  return is_dense(layout) ? std::optional(memory_order(layout)) : std::nullopt;
}

Call call_with_order(const Name& tensor, Name result, const Call& neighbour) {
  Values order;
  for (const int64_t dim : tensor.order.value_or(Dims())) order.push_back({Scalar(dim)});
  return {.target = "taper.with_order",
          .arguments = {{tensor}, {std::move(order)}},
          .result = {std::move(result)},
          .location = neighbour.location,
          .module_path = neighbour.module_path};
}

std::optional<Graph> with_layouts_for_writes(const Graph& graph) {
  const AliasUses uses(graph);
  std::vector<std::pair<size_t, Call>> additions;
  for (size_t i = 0; i < graph.calls.size(); ++i) {
    for_each_name_in(graph.calls[i].result, [&](const Name& name) {
      if (name.order && uses.of(name.text).is_written_after_copy)
        additions.emplace_back(i, call_with_order(name, name, graph.calls[i]));
    });
  }
  if (additions.empty()) return std::nullopt;
  Graph changed{graph.inputs, {}, graph.outputs, graph.settings};
  auto next = additions.begin();
  for (size_t i = 0; i < graph.calls.size(); ++i) {
    changed.calls.push_back(graph.calls[i]);
    for (; next != additions.end() && next->first == i; ++next)
      changed.calls.push_back(std::move(next->second));
  }
  return changed;
}

}  // namespace taper::detail::aten
