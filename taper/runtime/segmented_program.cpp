#include "taper/runtime/segmented_program.h"

#include <algorithm>

#include "taper/core/base/fail.h"
#include "taper/ops/indexing/data_dependent.h"

namespace taper::detail::runtime {
namespace {

class RegionRunner {
 public:
  using Operands = std::span<const Tensor>;

  /// `symbols` are those of one region.
  RegionRunner(const SegmentedProgram& program, Words& symbols)
      : program_(program), symbols_(symbols) {}

  Results run(const Region& region, Operands inputs) const {
    if (region.only_segment) return act(SegmentStep{*region.only_segment}, inputs);
    return run_steps(region, inputs);
  }

 private:
  Results run_steps(const Region& region, Operands inputs) const {
    SmallVector<Tensor, 32> tensors(inputs.begin(), inputs.end());
    tensors.resize(region.tensor_count);
    for (const Region::Step& step : region.steps) {
      SmallVector<Tensor, 8> operands;
      for (const size_t position : step.operands) operands.push_back(tensors[position]);
      Results results =
          std::visit([&](const auto& action) { return act(action, operands); }, step.action);
      for (size_t i = 0; i < results.size(); ++i) tensors[step.results[i]] = std::move(results[i]);
      for (const size_t position : step.expired) tensors[position] = {};
    }
    Results outputs;
    for (const size_t position : region.outputs) outputs.push_back(std::move(tensors[position]));
    return outputs;
  }

  Results call(const RegionCall& callee, Operands operands) const {
    Words symbols = callee.symbols.evaluate(symbols_);
    return RegionRunner(program_, symbols).run(program_.regions[callee.region], operands);
  }

  Results act(const SegmentStep& step, Operands operands) const {
    return program_.segments[step.segment]->run(operands, symbols_);
  }

  Results act(const ItemStep& step, Operands operands) const {
    const Word value = read_element(operands.front()).repr().bits();
    // Kernels rely on the range, and a graph need not come from a trace.
    const auto [lower, upper] = step.range;
    if (value < lower || value > upper)
      fail<ValueError>("{} is {}, outside its range [{}, {}]", step.name, value, lower, upper);
    symbols_.push_back(value);
    return {};
  }

  Results act(const CheckStep& step, Operands /*operands*/) const {
    const auto& [holds, fault, condition, origin] = step;
    if (holds.evaluate(symbols_).front() != 0) return {};
    if (condition.symbols.empty()) throw_fault(fault, origin.operator_name);
    throw_fault(fault, fmt::format("{} failed in a compiled function: it needs {}, but {}",
                                   detail::to_string(origin), condition.text,
                                   condition.values(symbols_, " is ", " and ")));
  }

  Results act(const CondStep& step, Operands operands) const {
    const bool holds = step.predicate.evaluate(symbols_).front() != 0;
    return call(holds ? step.if_true : step.if_false, operands);
  }

  Results act(const LoopStep& step, Operands operands) const {
    SmallVector<Tensor, 8> state(operands.begin(), operands.end());
    std::optional<Results> last;
    while (read_element(call(step.condition, state).front()).to_bool()) {
      last = call(step.body, state);
      std::ranges::copy(*last, state.begin());
    }
    return last ? std::move(*last) : call(step.copy, state);
  }

  const SegmentedProgram& program_;
  Words& symbols_;
};

}  // namespace

Results SegmentedProgram::run(std::span<const Tensor> inputs, Words& symbols) const {
  return RegionRunner(*this, symbols).run(regions.back(), inputs);
}

}  // namespace taper::detail::runtime
