#include "taper/compiler/schedule/lower.h"

#include <algorithm>
#include <unordered_map>

#include "taper/compiler/schedule/layout.h"
#include "taper/compiler/schedule/materialize.h"
#include "taper/compiler/schedule/rows/lower_loop.h"
#include "taper/compiler/schedule/stage_builder.h"

namespace taper::detail::schedule {
namespace {

TensorType row_major(const TensorType& type) {
  return dense_like({type.dtype, type.sizes, Shape(type.sizes.size())});
}

class GraphLowering {
 public:
  GraphLowering(const Graph& graph, std::span<const RowLoop> loops, const Backend& backend,
                Plan& plan)
      : graph_(graph),
        loops_(loops),
        backend_(backend),
        plan_(plan),
        decision_(materialize(graph, backend)) {}

  std::vector<Task> run() {
    declare_interface();
    for (const Tensor& input : graph_.inputs) deliver(input);
    for (const Node* node : decision_.nodes) {
      lower_node(*node);
      for (const Tensor& value : node->results) deliver(value);
    }
    for (const auto& [state, input] : final_states_) {
      tasks_.emplace_back(copy_stage(state, whole(input)));
    }
    return std::move(tasks_);
  }

 private:
  Buffer& buffer(BufferId id) { return plan_.buffers[id]; }
  Location whole(BufferId id) const { return {id, plan_.buffers[id].type}; }
  void locate(const Tensor& value, Location location) {
    sources_.locations[key_of(value)] = std::move(location);
  }

  void declare_interface() {
    plan_.symbols = graph_.symbols;
    plan_.input_count = graph_.inputs.size();
    for (const Tensor& input : graph_.inputs) {
      const Location location = add_buffer(plan_, type_of(input), BufferKind::Input);
      buffer(location.buffer).position = location.buffer;
      locate(input, location);
    }
    for (const Tensor& output : graph_.outputs) {
      const TensorType& type = type_of(output);
      outputs_[key_of(output)].push_back(plan_.outputs.size());
      plan_.outputs.push_back({type.dtype, type.sizes, type.strides});
    }
    for (const Graph::Write& write : graph_.writes) {
      const auto input = static_cast<BufferId>(write.input);
      buffer(input).version_of = input;
      written_inputs_[key_of(write.value)].push_back(input);
    }
  }

  Location copy_of(const Tensor& value, const TensorType& layout) {
    Location copy = add_buffer(plan_, layout);
    tasks_.emplace_back(read_stage(sources_, value, copy));
    return copy;
  }

  // A buffer that holds the value in `layout` and nothing else, and has no other purpose yet than
  // to be a state of `input`.
  BufferId claim(const Tensor& value, const TensorType& layout, BufferId input) {
    if (const Location* location = sources_.find(value)) {
      const Buffer& held = buffer(location->buffer);
      const bool is_free = held.kind == BufferKind::Arena &&
                           (held.version_of == no_buffer || held.version_of == input);
      if (is_free && identical(location->type.offset, 0) && same_count(held.type, layout) &&
          same_strides(location->type, layout)) {
        return location->buffer;
      }
    }
    return copy_of(value, layout).buffer;
  }

  // Hands a value that has just been defined to the inputs and outputs that get it.
  void deliver(const Tensor& value) {
    if (is_empty(type_of(value))) return;
    if (const auto inputs = written_inputs_.find(key_of(value)); inputs != written_inputs_.end()) {
      for (const BufferId input : inputs->second) {
        const BufferId state = claim(value, whole(input).type, input);
        buffer(state).version_of = input;
        final_states_.emplace_back(state, input);
      }
    }
    if (const auto outputs = outputs_.find(key_of(value)); outputs != outputs_.end()) {
      for (const size_t position : outputs->second) {
        Buffer& output = buffer(claim(value, plan_.outputs[position], no_buffer));
        output.kind = BufferKind::Output;
        output.position = position;
      }
    }
  }

  void lower_node(const Node& node) {
    const bool has_no_elements = std::ranges::all_of(
        node.results, [](const Tensor& value) { return is_empty(type_of(value)); });
    const bool is_called = is_call(node, backend_);
    if (node.op == &row_loop_operator()) {
      lower_loop(node);
    } else if (has_no_elements && !(is_called && node.op->is_check)) {
      for (const Tensor& value : node.results) locate(value, add_buffer(plan_, type_of(value)));
    } else if (is_called) {
      lower_call(node);
    } else if (node.op->form == Form::Write) {
      lower_writes(node);
    } else if (decision_.values.contains(key_of(node.results.front()))) {
      lower_elements(node);
    } else {
      defer(node);
    }
  }

  void defer(const Node& node) {
    const bool is_view = node.op->form == Form::View;
    if (auto location = is_view ? locate_view(sources_, node) : std::nullopt) {
      locate(node.results.front(), std::move(*location));
    } else {
      sources_.inlined[key_of(node.results.front())] = &node;
    }
  }

  void lower_elements(const Node& node) {
    const TensorType& type = type_of(node.results.front());
    Location result = add_buffer(plan_, node.op->form == Form::View ? dense_like(type) : type);
    Stage stage = compute_stage(sources_, node, result);
    // A plain copy needs no buffer, unless it saves the old state of an input.
    const loop::Instruction* source = copied_load(stage);
    if (source != nullptr && buffer(source->buffer).version_of == no_buffer &&
        same_count(buffer(source->buffer).type, type)) {
      result.buffer = source->buffer;
    } else {
      tasks_.emplace_back(std::move(stage));
    }
    locate(node.results.front(), std::move(result));
  }

  Location operand_for(const Operator& op, const Tensor& value) {
    const TensorType& type = type_of(value);
    const Location* location = sources_.find(value);
    if (is_empty(type)) return add_buffer(plan_, type);
    if (op.form != Form::Host) {
      // Another device's composite has no library here, and becomes an eager call.
      const Library* library = backend_.find_library(op);
      const bool is_readable =
          location != nullptr && (library == nullptr || library->can_read(location->type));
      return is_readable ? *location : copy_of(value, row_major(type));
    }
    if (location == nullptr || !same_strides(location->type, type)) {
      return copy_of(value, dense_like(type));
    }
    return {location->buffer, {type.dtype, type.sizes, type.strides, location->type.offset}};
  }

  void lower_call(const Node& node) {
    Call call{.op = node.op, .arguments = node.arguments, .label = label_call(node)};
    for_each_tensor(node.arguments, [&](const Tensor& operand) {
      call.operands.push_back(operand_for(*node.op, operand));
    });
    for (const Tensor& value : node.results) {
      locate(value, call.results.emplace_back(add_buffer(plan_, type_of(value))));
    }
    tasks_.emplace_back(std::move(call));
  }

  void lower_loop(const Node& node) {
    std::vector<Location> operands;
    for_each_tensor(node.arguments, [&](const Tensor& value) {
      const Location* location = sources_.find(value);
      operands.push_back(location != nullptr ? *location
                                             : copy_of(value, row_major(type_of(value))));
    });
    std::vector<Location> results;
    for (const Tensor& value : node.results)
      locate(value, results.emplace_back(add_buffer(plan_, dense_like(type_of(value)))));
    lower_row_loop(loops_[unbox<int64_t>(node.arguments.back())], operands, results, plan_, tasks_);
  }

  // Where a Write node's base lies, if the result should be a new state of that whole buffer.
  const Location* patchable(const Tensor& base, const Tensor& result) {
    const Location* location = base.defined() ? sources_.find(base) : nullptr;
    if (location == nullptr) return nullptr;
    const Buffer& held = buffer(location->buffer);
    if (held.kind == BufferKind::Input && held.version_of == no_buffer) return nullptr;
    if (identical(location->type, held.type)) return location;
    const bool is_worth_it =
        same_count(location->type, held.type) || decision_.written_back.contains(key_of(result));
    return is_worth_it && has_distinct_places(location->type) ? location : nullptr;
  }

  // In `x[i][j] = y`, the inner write has already made a new state of all of x, to which the outer
  // one adds nothing. Returns that state.
  std::optional<BufferId> find_patched_state(const Node& node, const Writes& writes,
                                             const Location& base) {
    SmallVector<Tensor, 2> operands;
    for_each_tensor(node.arguments, [&](const Tensor& operand) { operands.push_back(operand); });
    if (writes.nests.size() != 1 || operands.size() != 2) return std::nullopt;
    const Tensor& patched = decision_.root_of(operands.back());
    const auto origin = patched_buffers_.find(key_of(patched));
    if (origin == patched_buffers_.end() || origin->second != base.buffer) return std::nullopt;

    const BufferId state = sources_.find(patched)->buffer;
    const Stage stage = write_stage(sources_, node, writes.nests.front(), base);
    const loop::Instruction* source = copied_load(stage);
    const bool copies_all_back =
        source != nullptr && source->buffer == state &&
        identical(numel(extents_of(stage.loops)), numel(type_of(patched).sizes));
    return copies_all_back ? std::optional(state) : std::nullopt;
  }

  BufferId add_state_of(BufferId old) {
    const Location state = add_buffer(plan_, whole(old).type);
    buffer(state.buffer).version_of = buffer(old).version_of;
    tasks_.emplace_back(copy_stage(old, state));
    return state.buffer;
  }

  void lower_writes(const Node& node) {
    const Tensor& value = node.results.front();
    const Writes writes = writes_of(node);
    Location result;
    if (const Location* base = patchable(writes.base, value)) {
      patched_buffers_[key_of(value)] = base->buffer;
      if (const std::optional<BufferId> state = find_patched_state(node, writes, *base)) {
        locate(value, {*state, base->type});
        return;
      }
      result = {add_state_of(base->buffer), base->type};
    } else {
      result = writes.base.defined() ? copy_of(writes.base, type_of(value))
                                     : add_buffer(plan_, type_of(value));
    }
    for (const WriteNest& write : writes.nests) {
      Stage stage = write_stage(sources_, node, write, result);
      if (!writes.base.defined() && stage.coverage == Coverage::Part)
        stage.coverage = Coverage::Piece;
      tasks_.emplace_back(std::move(stage));
    }
    locate(value, std::move(result));
  }

  const Graph& graph_;
  std::span<const RowLoop> loops_;
  const Backend& backend_;
  Plan& plan_;
  const Materialization decision_;

  ValueMap<std::vector<size_t>> outputs_;
  ValueMap<std::vector<BufferId>> written_inputs_;
  Sources sources_;
  /// For a Write node's result: the buffer that its own differs from only within that result.
  ValueMap<BufferId> patched_buffers_;
  std::vector<std::pair<BufferId, BufferId>> final_states_;  // With their inputs.
  std::vector<Task> tasks_;
};

}  // namespace

std::vector<Task> lower(const Graph& graph, std::span<const RowLoop> loops, const Backend& backend,
                        Plan& plan) {
  return GraphLowering(graph, loops, backend, plan).run();
}

}  // namespace taper::detail::schedule
