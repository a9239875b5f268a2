#include "taper/compiler/graph/emulated_values.h"

#include <algorithm>

#include "taper/ops/dtypes/pairs.h"
#include "taper/ops/handles.h"

namespace taper::detail {
namespace {

/// The arguments of the node that made `value`, if that is a call of `op`. Otherwise null.
const ArgumentList* made_by(const Recording& recording, const Argument& value, const Operator& op) {
  const std::optional<size_t> position = recording.producer(value.tensor());
  return position && recording[*position].op == &op ? &recording[*position].arguments : nullptr;
}

Tensor pairs_of_both_parts(const Recording& recording, Arguments arguments) {
  const ArgumentList* first = made_by(recording, arguments[0], part_operator());
  const ArgumentList* second = made_by(recording, arguments[1], part_operator());
  if (first == nullptr || second == nullptr || unbox<Part>((*first)[1]) != Part::Real ||
      unbox<Part>((*second)[1]) != Part::Imaginary) {
    return {};
  }
  const Tensor& pairs = first->front().tensor();
  const bool is_result = key_of(pairs) == key_of(second->front().tensor()) &&
                         identical(type_of(pairs), interleave_operator().infer(arguments).front());
  return is_result ? pairs : Tensor();
}

bool has_emulated_dtype(const Tensor& value) { return !is_native(value.handle()->type.dtype); }

}  // namespace

Tensor undone_pairing(const Recording& recording, const Operator& op, Arguments arguments) {
  if (&op == &view_as_real_operator()) {
    const ArgumentList* source = made_by(recording, arguments[0], view_as_complex_operator());
    return source != nullptr ? source->front().tensor() : Tensor();
  }
  if (&op == &part_operator()) {
    const ArgumentList* parts = made_by(recording, arguments[0], interleave_operator());
    if (parts == nullptr) return {};
    return (*parts)[unbox<Part>(arguments[1]) == Part::Real ? 0 : 1].tensor();
  }
  return &op == &interleave_operator() ? pairs_of_both_parts(recording, arguments) : Tensor();
}

std::optional<Graph> with_native_values(const Graph& graph) {
  const auto makes_one = [](const Node& node) {
    return std::ranges::any_of(node.results, has_emulated_dtype);
  };
  if (std::ranges::none_of(graph.inputs, has_emulated_dtype) &&
      std::ranges::none_of(graph.nodes, makes_one)) {
    return std::nullopt;
  }
  ValueMap<Tensor> stand_ins;
  bool has_replaced = false;
  const auto replace = [&](const Tensor& value) {
    if (!has_emulated_dtype(value)) return value;
    has_replaced = true;
    Tensor& stand_in = stand_ins[key_of(value)];
    if (!stand_in.defined()) stand_in = make_fake(native_type(value.handle()->type));
    return stand_in;
  };
  Graph native = graph;
  for (Tensor& input : native.inputs) input = replace(input);
  for (Node& node : native.nodes) {
    has_replaced = false;
    node.arguments = map_tensors(node.arguments, replace);
    for (Tensor& result : node.results) result = replace(result);
    if (!has_replaced || node.op->form != Form::View) continue;
    node.op = &alias_operator();
    node.arguments = {Argument(node.arguments.front())};
  }
  for (Tensor& output : native.outputs) output = replace(output);
  for (Graph::Write& write : native.writes) write.value = replace(write.value);
  return native;
}

}  // namespace taper::detail
