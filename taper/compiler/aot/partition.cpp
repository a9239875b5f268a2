#include "taper/compiler/aot/partition.h"

#include <algorithm>

#include "taper/compiler/aot/emit.h"
#include "taper/compiler/graph/emulated_values.h"
#include "taper/compiler/schedule/materialize.h"
#include "taper/compiler/schedule/value_network.h"
#include "taper/core/base/fail.h"
#include "taper/core/symbolic/algebra.h"
#include "taper/runtime/executable.h"

namespace taper::detail {
namespace {

ValueSet materialized_in(const Graph& graph, const Backend& backend) {
  const std::optional<Graph> native = with_native_values(graph);
  return schedule::materialized_values(native ? *native : graph, backend);
}

/// Each forward value is an edge whose capacity is the cost of saving it. What cannot be recomputed
/// hangs from the source and what the backward pass reads from the sink, so a cut is a set of
/// values that suffices.
class Partitioner {
 public:
  Partitioner(const Recording& recording, const Graph& forward, const ValueSet& shareable,
              bool may_recompute)
      : recording_(recording),
        shareable_(shareable),
        may_recompute_(may_recompute),
        backend_(backend_of(device_of(forward))),
        materialized_(materialized_in(forward, backend_)) {
    for (const Tensor& input : forward.inputs) inputs_.insert(key_of(input));
    for (const Tensor& output : forward.outputs) outputs_.insert(key_of(output));
  }

  Tensors choose(const BackwardSection& backward) {
    require_what_is_read(backward);
    // NOLINTNEXTLINE(modernize-loop-convert): connecting adds values.
    for (size_t next = 0; next < network_.values().size(); ++next) connect(network_.values()[next]);
    const std::vector<bool> is_backward = network_.sink_side();
    Tensors saved;
    for (const Tensor& value : network_.values()) {
      const size_t entry = network_.entry_of(value);
      if (!is_backward[entry] && is_backward[entry + 1]) saved.push_back(value);
    }
    return saved;
  }

 private:
  void require_what_is_read(const BackwardSection& backward) {
    ValueSet own;
    for (const Tensor& tangent : backward.tangents) own.insert(key_of(tangent));
    const auto require = [&](const Tensor& value) {
      if (!own.contains(key_of(value)))
        network_.add_edge(network_.entry_of(value) + 1, FlowNetwork::sink, FlowNetwork::uncuttable);
    };
    for (size_t position = backward.begin; position < backward.end; ++position) {
      if (recording_.is_nested(position)) continue;
      const Node& node = recording_[position];
      for_each_tensor(node.arguments, require);
      for (const Tensor& result : node.results) own.insert(key_of(result));
      if (schedule::is_call(node, backend_)) {
        for_each_tensor(node.arguments, [&](const Tensor& value) {
          read_by_calls_.insert(key_of(root_of(value)));
        });
      }
    }
    std::for_each(backward.gradients.begin(), backward.gradients.end(), require);
  }

  // By value, since the network's list grows meanwhile.
  void connect(Tensor value) {  // NOLINT(performance-unnecessary-value-param)
    const size_t entry = network_.entry_of(value);
    const Node* node = producer_of(value);
    if (node == nullptr && !inputs_.contains(key_of(value))) fail_for_unsaved_value();
    const bool is_view = node != nullptr && node->op->form == Form::View;
    network_.add_edge(entry, entry + 1, is_view ? FlowNetwork::uncuttable : cost_of_saving(value));
    if (is_view || (node != nullptr && is_cheap_to_recompute(*node))) {
      for_each_tensor(node->arguments, [&](const Tensor& argument) {
        network_.add_edge(network_.entry_of(argument) + 1, entry, FlowNetwork::uncuttable);
      });
    } else {
      network_.add_edge(FlowNetwork::source, entry, FlowNetwork::uncuttable);
    }
  }

  /// A read in the backward pass, and a write in the forward pass unless that happens anyway.
  int64_t cost_of_saving(const Tensor& value) const {
    const ValueKey key = key_of(value);
    const bool is_at_boundary = inputs_.contains(key) || outputs_.contains(key);
    const bool is_in_memory =
        is_at_boundary ? shareable_.contains(key) : materialized_.contains(key);
    // Capped so that no sum of costs comes near an edge that cannot be cut.
    const int64_t elements = std::clamp<int64_t>(estimate(value.numel()), 1, int64_t{1} << 36);
    return elements * itemsize(value.dtype()) * (is_in_memory ? 1 : 2);
  }

  /// Pointwise work fuses into the kernels that read it, unless it feeds a library call and would
  /// have to be written out a second time.
  bool is_cheap_to_recompute(const Node& node) const {
    const ValueKey key = key_of(node.results.front());
    return may_recompute_ && node.op->form == Form::Map &&
           !(read_by_calls_.contains(key) && materialized_.contains(key));
  }

  const Node* producer_of(const Tensor& value) const {
    const std::optional<size_t> position = recording_.producer(value);
    return position && !inputs_.contains(key_of(value)) ? &recording_[*position] : nullptr;
  }

  Tensor root_of(Tensor value) const {
    for (const Node* node = producer_of(value); node != nullptr && node->op->form == Form::View;
         node = producer_of(value)) {
      value = node->arguments[0].tensor();
    }
    return value;
  }

  const Recording& recording_;
  const ValueSet& shareable_;
  bool may_recompute_;
  const Backend& backend_;
  ValueSet materialized_;
  ValueSet inputs_;
  ValueSet outputs_;
  ValueSet read_by_calls_;
  ValueNetwork network_;
};

}  // namespace

Tensors choose_saved_values(const Recording& recording, const Graph& forward,
                            const BackwardSection& backward, const ValueSet& shareable,
                            bool may_recompute) {
  if (backward.begin == backward.end && backward.gradients.empty()) return {};
  return Partitioner(recording, forward, shareable, may_recompute).choose(backward);
}

void fail_for_unsaved_value() {
  fail<TraceError>(
      "this backward pass reads a tensor that the compiled function's first traced backward pass "
      "did not, so it was not saved. A hook or custom Function must read the same tensors each "
      "time.");
}

}  // namespace taper::detail
