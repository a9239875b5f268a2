#include "taper/compiler/aot/segmented_program.h"

#include <algorithm>

#include "taper/compiler/aot/emit.h"
#include "taper/compiler/aot/segments.h"
#include "taper/compiler/graph/control.h"
#include "taper/core/base/fail.h"
#include "taper/core/symbolic/shape_env.h"
#include "taper/ops/indexing/data_dependent.h"

namespace taper::detail {
namespace {

using Operands = std::span<const Tensor>;
using Symbols = std::vector<Scalar>;

/// Expressions of the symbols that are known at one step.
class Expressions {
 public:
  Expressions(const Symbols& known, const std::vector<Scalar>& expressions) : evaluator_(known) {
    for (const Scalar& expression : expressions) slots_.push_back(evaluator_.add(expression));
  }

  Words evaluate(Words known) const {
    known.resize(evaluator_.slot_count());
    evaluator_.run(known);
    Words values;
    for (const size_t slot : slots_) values.push_back(known[slot]);
    return values;
  }

 private:
  Evaluator evaluator_;
  std::vector<size_t> slots_;
};

/// A region, called with the symbols of the graph around it.
class CompiledRegion {
 public:
  CompiledRegion(const Graph& region, const Symbols& known, const SegmentCompiler& compile)
      : program_(region, compile), symbols_(known, region.symbols) {}

  Results run(Operands operands, const Words& known) const {
    Words symbols = symbols_.evaluate(known);
    return program_.run(operands, symbols);
  }

 private:
  SegmentedProgram program_;
  Expressions symbols_;
};

class ItemStep {
 public:
  explicit ItemStep(const Node& node) : symbol_(node.symbols.front()) {}

  Results run(Operands operands, Words& symbols) const {
    const Word value = read_element(operands.front()).repr().bits();
    // Kernels rely on the range, and a graph need not come from a trace.
    const Range range = symbol_.dtype() == DType::Int64 ? range_of(symbol_.to_int()) : Range();
    if (value < range.lower || value > range.upper) {
      fail<ValueError>("{} is {}, outside its range [{}, {}]", symbol_, value, range.lower,
                       range.upper);
    }
    symbols.push_back(value);
    return {};
  }

 private:
  Scalar symbol_;
};

class CheckStep {
 public:
  CheckStep(const Node& node, const Symbols& known)
      : condition_(node.arguments[0].scalar()),
        fault_(unbox<Fault>(node.arguments[1])),
        origin_{node.arguments[2].text(), node.location},
        holds_(known, {condition_}),
        parts_(known, symbols_of(condition_)) {}

  Results run(Operands /*operands*/, Words& symbols) const {
    if (holds_.evaluate(symbols).front() != 0) return {};
    throw_fault(fault_, condition_.is_constant() ? origin_.operator_name : describe(symbols));
  }

 private:
  std::string describe(const Words& symbols) const {
    const Words values = parts_.evaluate(symbols);
    const Word* next = values.data();
    std::string facts;
    for (const Scalar& symbol : symbols_of(condition_)) {
      const Scalar value(symbol.dtype(), SymValue(*next++));
      facts += fmt::format("{}{} is {}", facts.empty() ? "" : " and ", symbol, value);
    }
    return fmt::format("{} failed in a compiled function: it needs {}, but {}",
                       origin_.operator_name.empty() ? "a check of sizes" : to_string(origin_),
                       condition_, facts);
  }

  Scalar condition_;
  Fault fault_;
  GuardOrigin origin_;
  Expressions holds_;
  Expressions parts_;
};

class CondStep {
 public:
  CondStep(const Node& node, const Symbols& known, const SegmentCompiler& compile)
      : predicate_(known, {node.arguments[0].scalar()}),
        if_true_(*node.regions[0], known, compile),
        if_false_(*node.regions[1], known, compile) {}

  Results run(Operands operands, Words& symbols) const {
    return (predicate_.evaluate(symbols).front() != 0 ? if_true_ : if_false_)
        .run(operands, symbols);
  }

 private:
  Expressions predicate_;
  CompiledRegion if_true_;
  CompiledRegion if_false_;
};

class LoopStep {
 public:
  LoopStep(const Node& node, const Symbols& known, const SegmentCompiler& compile)
      : condition_(*node.regions[0], known, compile),
        body_(*node.regions[1], known, compile),
        copy_(copying_graph(node), known, compile) {}

  Results run(Operands operands, Words& symbols) const {
    SmallVector<Tensor, 8> state(operands.begin(), operands.end());
    std::optional<Results> last;
    while (read_element(condition_.run(state, symbols).front()).to_bool()) {
      last = body_.run(state, symbols);
      std::ranges::copy(*last, state.begin());
    }
    return last ? std::move(*last) : copy_.run(state, symbols);
  }

 private:
  /// Results are in memory of their own, even after no iteration.
  static Graph copying_graph(const Node& node) {
    Graph graph{.inputs = node.regions[1]->inputs};
    graph.outputs = graph.inputs;
    graph.outputs.resize(node.results.size());
    graph.symbols = free_symbols(graph);
    return graph;
  }

  CompiledRegion condition_;
  CompiledRegion body_;
  CompiledRegion copy_;
};

template <class Step>
auto action_of(std::shared_ptr<Step> step) {
  return [step = std::move(step)](Operands operands, Words& symbols) {
    return step->run(operands, symbols);
  };
}

std::function<Results(Operands, Words&)> control_action(const Node& node, const Symbols& known,
                                                        const SegmentCompiler& compile) {
  if (node.op == &item_operator()) return action_of(std::make_shared<ItemStep>(node));
  if (node.op == &check_operator()) return action_of(std::make_shared<CheckStep>(node, known));
  if (node.op == &cond_operator())
    return action_of(std::make_shared<CondStep>(node, known, compile));
  return action_of(std::make_shared<LoopStep>(node, known, compile));
}

}  // namespace

SegmentedProgram::SegmentedProgram(const Graph& graph)
    : SegmentedProgram(graph, [](const Graph& segment) { return compile_graph(segment); }) {}

SegmentedProgram::SegmentedProgram(const Graph& graph, const SegmentCompiler& compile)
    : symbols_(graph.symbols) {
  if (std::ranges::none_of(graph.nodes, is_control)) {
    whole_ = compile(graph);
    return;
  }
  add_steps(graph, compile);
  plan_expiry();
}

void SegmentedProgram::add_steps(const Graph& graph, const SegmentCompiler& compile) {
  ValueMap<size_t> slots;
  const auto define = [&](const Tensor& value) { return slots[key_of(value)] = slot_count_++; };
  const auto add_segment = [&](const Graph& segment) -> Step& {
    verify(segment);
    Step& step = steps_.emplace_back(action_of<Executable>(compile(segment)));
    for (const Tensor& input : segment.inputs) step.operands.push_back(slots.at(key_of(input)));
    return step;
  };
  std::ranges::for_each(graph.inputs, define);

  const Segments segments = cut_into_segments(graph);
  for (const Segment& segment : segments.steps) {
    if (const auto* straight = std::get_if<Graph>(&segment)) {
      Step& step = add_segment(*straight);
      for (const Tensor& output : straight->outputs) step.results.push_back(define(output));
      continue;
    }
    const Node& node = *std::get<const Node*>(segment);
    Step& step = steps_.emplace_back(control_action(node, symbols_, compile));
    for_each_tensor(node.arguments, [&](const Tensor& operand) {
      step.operands.push_back(slots.at(key_of(operand)));
    });
    for (const Tensor& result : node.results) step.results.push_back(define(result));
    symbols_.insert(symbols_.end(), node.symbols.begin(), node.symbols.end());
  }

  if (segments.last) add_segment(*segments.last);
  for (const Tensor& ready : segments.outputs) {
    outputs_.push_back(ready.defined() ? slots.at(key_of(ready))
                                       : steps_.back().results.emplace_back(slot_count_++));
  }
}

void SegmentedProgram::plan_expiry() {
  std::vector<bool> is_needed(slot_count_);
  for (const size_t slot : outputs_) is_needed[slot] = true;
  std::for_each(steps_.rbegin(), steps_.rend(), [&](Step& step) {
    for (const Slots* slots : {&step.results, &step.operands}) {
      for (const size_t slot : *slots) {
        if (!is_needed[slot]) step.expired.push_back(slot);
        is_needed[slot] = true;
      }
    }
  });
}

Results SegmentedProgram::run(std::span<const Tensor> inputs, Words& symbols) const {
  if (whole_ != nullptr) return whole_->run(inputs, symbols);
  SmallVector<Tensor, 32> tensors(inputs.begin(), inputs.end());
  tensors.resize(slot_count_);
  for (const Step& step : steps_) {
    SmallVector<Tensor, 8> operands;
    for (const size_t slot : step.operands) operands.push_back(tensors[slot]);
    Results results = step.action(operands, symbols);
    for (size_t i = 0; i < results.size(); ++i) tensors[step.results[i]] = std::move(results[i]);
    for (const size_t slot : step.expired) tensors[slot] = {};
  }
  Results outputs;
  for (const size_t slot : outputs_) outputs.push_back(std::move(tensors[slot]));
  return outputs;
}

}  // namespace taper::detail
