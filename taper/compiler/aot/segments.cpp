#include "taper/compiler/aot/segments.h"

#include <algorithm>

#include "taper/compiler/graph/control.h"

namespace taper::detail {
namespace {

class Cutter {
 public:
  explicit Cutter(const Graph& graph) : graph_(graph), symbols_(graph.symbols) {
    for (const Node& node : graph.nodes) {
      for (const Tensor& result : node.results) producers_.emplace(key_of(result), &node);
    }
  }

  Segments run() {
    std::vector<const Node*> checks;
    for (const Node& node : graph_.nodes) {
      if (is_control(node)) {
        add_control(node, std::exchange(checks, {}));
      } else if (node.op->is_check) {
        checks.push_back(&node);
      }
    }
    add_last(checks);
    return std::move(result_);
  }

 private:
  /// Such a node costs less in each segment that reads it than a trip through memory.
  static bool is_repeated(const Node& node) {
    bool reads_tensors = false;
    for_each_tensor(node.arguments, [&](const Tensor&) { reads_tensors = true; });
    return node.op->form == Form::View || (node.op->form == Form::Map && !reads_tensors);
  }

  /// The node that a new segment has to run for `value`, or null if an earlier step can give it.
  const Node* pending_producer(const Tensor& value) const {
    const auto found = producers_.find(key_of(value));
    return found == producers_.end() || steps_of_.contains(key_of(value)) ? nullptr : found->second;
  }

  /// Makes the segment that computed `value`, if one did, return it.
  void keep(const Tensor& value) {
    const auto step = steps_of_.find(key_of(value));
    if (step == steps_of_.end() || !kept_.insert(key_of(value)).second) return;
    if (auto* segment = std::get_if<Graph>(&result_.steps[step->second]))
      segment->outputs.push_back(value);
  }

  /// A segment that has `values` and runs `checks`. Its outputs are left to the caller.
  Graph gather(const Tensors& values, std::vector<const Node*> checks) {
    Graph segment{.symbols = symbols_};
    std::vector<const Node*> nodes = std::move(checks);
    std::unordered_set<const Node*> seen(nodes.begin(), nodes.end());
    ValueSet inputs;
    const auto read = [&](const Tensor& value) {
      if (const Node* node = pending_producer(value)) {
        if (seen.insert(node).second) nodes.push_back(node);
      } else if (inputs.insert(key_of(value)).second) {
        keep(value);
        segment.inputs.push_back(value);
      }
    };
    std::ranges::for_each(values, read);
    for (size_t next = 0; next != nodes.size();) for_each_tensor(nodes[next++]->arguments, read);
    std::ranges::sort(nodes);  // They lie in one vector, in the graph's order.
    for (const Node* node : nodes) segment.nodes.push_back(*node);
    return segment;
  }

  void note_results(const Node& node) {
    for (const Tensor& result : node.results)
      steps_of_.emplace(key_of(result), result_.steps.size());
  }

  // Checks of earlier nodes run first, so that the first error is the one that eager mode gives.
  void add_control(const Node& control, std::vector<const Node*> checks) {
    Tensors missing;
    ValueSet listed;
    for_each_tensor(control.arguments, [&](const Tensor& operand) {
      keep(operand);
      if (pending_producer(operand) != nullptr && listed.insert(key_of(operand)).second)
        missing.push_back(operand);
    });
    if (!missing.empty() || !checks.empty()) {
      Graph segment = gather(missing, std::move(checks));
      segment.outputs = missing;
      kept_.merge(listed);
      for (const Node& node : segment.nodes) {
        if (!is_repeated(node)) note_results(node);
      }
      result_.steps.emplace_back(std::move(segment));
    }
    note_results(control);
    result_.steps.emplace_back(&control);
    symbols_.insert(symbols_.end(), control.symbols.begin(), control.symbols.end());
  }

  void add_last(const std::vector<const Node*>& checks) {
    // An output that an earlier step has put in memory of its own needs no copy, the first time.
    Tensors remaining;
    ValueSet handed_out;
    for (const Tensor& output : graph_.outputs) {
      const bool is_ready =
          steps_of_.contains(key_of(output)) && handed_out.insert(key_of(output)).second;
      if (is_ready) {
        keep(output);
      } else {
        remaining.push_back(output);
      }
      result_.outputs.push_back(is_ready ? output : Tensor());
    }
    Tensors needed;
    for (const Graph::Write& write : graph_.writes) {
      needed.push_back(graph_.inputs[write.input]);
      needed.push_back(write.value);
    }
    needed.insert(needed.end(), remaining.begin(), remaining.end());
    if (needed.empty() && checks.empty()) return;

    Graph segment = gather(needed, checks);
    segment.outputs = std::move(remaining);
    ValueMap<size_t> positions;
    for (const Tensor& input : segment.inputs) positions.emplace(key_of(input), positions.size());
    for (const auto& [input, value] : graph_.writes)
      segment.writes.push_back({positions.at(key_of(graph_.inputs[input])), value});
    result_.last = std::move(segment);
  }

  const Graph& graph_;
  std::vector<Scalar> symbols_;
  ValueMap<const Node*> producers_;
  /// Which step has computed a value, unless its node is repeated.
  ValueMap<size_t> steps_of_;
  ValueSet kept_;
  Segments result_;
};

}  // namespace

Segments cut_into_segments(const Graph& graph) { return Cutter(graph).run(); }

}  // namespace taper::detail
