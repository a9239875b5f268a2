#include "taper/compiler/schedule/rows/recompute.h"

#include <cmath>

#include "taper/compiler/schedule/rows/costs.h"
#include "taper/compiler/schedule/value_network.h"

namespace taper::detail::schedule {
namespace {

/// Each value is an edge whose capacity is the cost of loading it, and hangs from the source by the
/// cost of computing it. A node on the sink's side of the cut is computed again.
class RecomputationNetwork {
 public:
  RecomputationNetwork(const ValueSet& kept, const RowStructure& rows, const Dataflow& flow)
      : kept_(kept), rows_(rows), flow_(flow) {}

  std::vector<const Node*> choose(const Tensors& wanted) {
    // Looking further back would take a deep model time in the square of its depth.
    const size_t most_followed = 1024 + (16 * wanted.size());
    for (const Tensor& value : wanted)
      network_.add_edge(network_.entry_of(value) + 1, FlowNetwork::sink, FlowNetwork::uncuttable);
    for (size_t next = 0; next < network_.values().size(); ++next)
      connect(network_.values()[next], next < most_followed);

    const std::vector<bool> is_in_loop = network_.sink_side();
    std::vector<const Node*> nodes;
    for (const Tensor& value : network_.values()) {
      if (is_in_loop[network_.entry_of(value)]) nodes.push_back(flow_.producer(value));
    }
    return nodes;
  }

 private:
  static int64_t capacity_of(double cycles) { return std::llround(1024 * cycles); }

  int64_t cost_of_loading(const Tensor& value, const RowNode* row) const {
    const RowAxis& axis = rows_.axes.at(key_of(value));
    if (row == nullptr || row->kind == RowNode::Kind::Scatter)
      return capacity_of(cost_of_transposing(value, axis));
    if (row->kind != RowNode::Kind::Free)
      return capacity_of(cost_of_keeping(value, axis) / (kept_.contains(key_of(value)) ? 2 : 1));
    // A view of a tensor outside comes in by itself only if it is smaller than that.
    const bool is_of_outside = flow_.producer(value)->op->form == Form::View &&
                               !is_made_in_lanes(flow_.root_of(value), rows_, flow_);
    return is_of_outside ? capacity_of(cost_of_transposing(value, axis)) + 1
                         : FlowNetwork::uncuttable;
  }

  // By value, since the network's list grows meanwhile.
  void connect(Tensor value, bool is_followed) {  // NOLINT(performance-unnecessary-value-param)
    const size_t entry = network_.entry_of(value);
    const Node* node = flow_.producer(value);
    const RowNode* row = rows_.find(node);
    network_.add_edge(entry, entry + 1, cost_of_loading(value, row));
    const bool may_repeat = row != nullptr && row->kind != RowNode::Kind::Scatter &&
                            !node->op->is_check &&
                            (is_followed || row->kind == RowNode::Kind::Free);
    if (!may_repeat) return network_.add_edge(FlowNetwork::source, entry, FlowNetwork::uncuttable);

    const bool is_gather = row->kind == RowNode::Kind::Gather;
    network_.add_edge(FlowNetwork::source, entry,
                      capacity_of(is_gather ? cost_of_transposing(value, row->axis) : row->cost));
    for (const Tensor& operand : row->operands)
      network_.add_edge(network_.entry_of(operand) + 1, entry, FlowNetwork::uncuttable);
  }

  const ValueSet& kept_;
  const RowStructure& rows_;
  const Dataflow& flow_;
  ValueNetwork network_;
};

}  // namespace

std::vector<const Node*> choose_recomputed(const Tensors& wanted, const ValueSet& kept,
                                           const RowStructure& rows, const Dataflow& flow) {
  return RecomputationNetwork(kept, rows, flow).choose(wanted);
}

bool is_made_in_lanes(const Tensor& value, const RowStructure& rows, const Dataflow& flow) {
  const RowNode* row = rows.find(flow.producer(value));
  return row != nullptr &&
         (row->kind == RowNode::Kind::Plain || row->kind == RowNode::Kind::Gather);
}

}  // namespace taper::detail::schedule
