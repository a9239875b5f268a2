#include "taper/compiler/aot/build_segments.h"

#include <algorithm>

#include "taper/compiler/aot/segments.h"
#include "taper/compiler/graph/control.h"
#include "taper/ops/indexing/data_dependent.h"

namespace taper::detail {
namespace {

runtime::Expressions one_expression(std::span<const Scalar> known, const Scalar& expression) {
  return runtime::Expressions::of(known, std::span(&expression, 1));
}

runtime::ItemStep item_step(const Scalar& symbol) {
  return {taper::to_string(symbol),
          symbol.dtype() == DType::Int64 ? range_of(symbol.to_int()) : Range()};
}

runtime::CheckStep check_step(const Node& node, std::span<const Scalar> known) {
  const Scalar& condition = node.arguments[0].scalar();
  GuardOrigin origin{node.arguments[2].text()};
  if (!condition.is_constant()) {
    origin = origin.operator_name.empty() ? GuardOrigin{"a check of sizes"}
                                          : GuardOrigin{origin.operator_name, node.location};
  }
  Evaluator symbols(known);
  return {one_expression(known, condition), unbox<Fault>(node.arguments[1]),
          runtime::ExpressionText::of(condition, symbols), std::move(origin)};
}

/// Returns the state of a loop as it comes.
Graph copying_graph(const Node& loop) {
  Graph graph{.inputs = loop.regions[1]->inputs};
  graph.outputs = graph.inputs;
  graph.outputs.resize(loop.results.size());
  graph.symbols = free_symbols(graph);
  return graph;
}

void plan_expiry(runtime::Region& region) {
  std::vector<bool> is_needed(region.tensor_count);
  for (const size_t position : region.outputs) is_needed[position] = true;
  std::for_each(region.steps.rbegin(), region.steps.rend(), [&](runtime::Region::Step& step) {
    for (const std::vector<size_t>* positions : {&step.results, &step.operands}) {
      for (const size_t position : *positions) {
        if (!is_needed[position]) step.expired.push_back(position);
        is_needed[position] = true;
      }
    }
  });
}

class RegionCompiler {
 public:
  RegionCompiler(runtime::SegmentedProgram& program, const SegmentCompiler& compile)
      : program_(program), compile_(compile) {}

  /// Adds the regions inside `graph`, and then its own, whose position it returns.
  size_t add_region(const Graph& graph) {
    program_.regions.push_back(std::ranges::any_of(graph.nodes, is_control)
                                   ? cut_region(graph)
                                   : runtime::Region{.only_segment = add_segment(graph)});
    return program_.regions.size() - 1;
  }

 private:
  using Step = runtime::Region::Step;

  size_t add_segment(const Graph& segment) {
    program_.segments.push_back(compile_(segment));
    return program_.segments.size() - 1;
  }

  runtime::RegionCall call_of(const Graph& region, std::span<const Scalar> known) {
    return {add_region(region), runtime::Expressions::of(known, region.symbols)};
  }

  Step control_step(const Node& node, std::span<const Scalar> known) {
    if (node.op == &item_operator()) return {item_step(node.symbols.front())};
    if (node.op == &check_operator()) return {check_step(node, known)};
    if (node.op == &cond_operator()) {
      return {runtime::CondStep{one_expression(known, node.arguments[0].scalar()),
                                call_of(*node.regions[0], known),
                                call_of(*node.regions[1], known)}};
    }
    return {runtime::LoopStep{call_of(*node.regions[0], known), call_of(*node.regions[1], known),
                              call_of(copying_graph(node), known)}};
  }

  runtime::Region cut_region(const Graph& graph) {
    runtime::Region region;
    std::vector<Scalar> known = graph.symbols;
    ValueMap<size_t> positions;
    const auto define = [&](const Tensor& value) {
      return positions[key_of(value)] = region.tensor_count++;
    };
    const auto segment_step = [&](const Graph& segment) -> Step& {
      verify(segment);
      Step& step = region.steps.emplace_back(runtime::SegmentStep{add_segment(segment)});
      for (const Tensor& input : segment.inputs)
        step.operands.push_back(positions.at(key_of(input)));
      return step;
    };
    std::ranges::for_each(graph.inputs, define);

    const Segments segments = cut_into_segments(graph);
    for (const Segment& segment : segments.steps) {
      if (const auto* straight = std::get_if<Graph>(&segment)) {
        Step& step = segment_step(*straight);
        for (const Tensor& output : straight->outputs) step.results.push_back(define(output));
        continue;
      }
      const Node& node = *std::get<const Node*>(segment);
      Step& step = region.steps.emplace_back(control_step(node, known));
      for_each_tensor(node.arguments, [&](const Tensor& operand) {
        step.operands.push_back(positions.at(key_of(operand)));
      });
      for (const Tensor& result : node.results) step.results.push_back(define(result));
      known.insert(known.end(), node.symbols.begin(), node.symbols.end());
    }

    if (segments.last) segment_step(*segments.last);
    for (const Tensor& ready : segments.outputs) {
      region.outputs.push_back(
          ready.defined() ? positions.at(key_of(ready))
                          : region.steps.back().results.emplace_back(region.tensor_count++));
    }
    plan_expiry(region);
    return region;
  }

  runtime::SegmentedProgram& program_;
  const SegmentCompiler& compile_;
};

}  // namespace

runtime::SegmentedProgram compile_segments(const Graph& graph, const SegmentCompiler& compile) {
  runtime::SegmentedProgram program;
  RegionCompiler(program, compile).add_region(graph);
  return program;
}

std::vector<Scalar> symbols_after(const Graph& graph) {
  std::vector<Scalar> symbols = graph.symbols;
  for (const Node& node : graph.nodes) {
    if (is_control(node)) symbols.insert(symbols.end(), node.symbols.begin(), node.symbols.end());
  }
  return symbols;
}

}  // namespace taper::detail
