#include "taper/runtime/timeline.h"

#include <algorithm>
#include <cmath>
#include <ctime>
#include <numeric>

#include "taper/runtime/expressions.h"

namespace taper::detail {

ProgramLabels ProgramLabels::of(std::vector<StepLabel> steps, std::span<const Scalar> symbols) {
  ProgramLabels labels{std::move(steps)};
  Evaluator evaluator(symbols);
  for (StepLabel& label : labels.steps) {
    std::vector<Size>& computed = labels.sizes.emplace_back();
    for (size_t i = 0; i < label.types.size(); ++i) {
      TensorType& type = label.types[i];
      type = {type.dtype, type.sizes};
      for (size_t dim = 0; dim < type.sizes.size(); ++dim) {
        if (!type.sizes[dim].is_constant())
          computed.push_back({i, dim, evaluator.add(std::exchange(type.sizes[dim], 0))});
      }
    }
  }
  labels.formulas = evaluator.formulas();
  return labels;
}

Timeline*& current_timeline() {
  thread_local Timeline* timeline = nullptr;
  return timeline;
}

double seconds_now() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return static_cast<double>(now.tv_sec) + (static_cast<double>(now.tv_nsec) * 1e-9);
}

RunTimer::RunTimer(std::shared_ptr<const ProgramLabels> labels, std::span<const Word> symbols)
    : run_(current_timeline()->emplace_back(std::move(labels),
                                            std::vector(symbols.begin(), symbols.end()))),
      pause_(current_timeline(), nullptr) {
  run_.times.reserve(run_.labels->steps.size() + 1);
  run_.times.push_back(seconds_now());
}

void RunTimer::end_steps(size_t count, std::span<const double> shares) {
  const double start = run_.times.back();
  const double end = seconds_now();
  std::vector<double> totals(count, 1);
  if (std::reduce(shares.begin(), shares.end()) > 0) std::ranges::copy(shares, totals.begin());
  std::partial_sum(totals.begin(), totals.end(), totals.begin());
  for (const double total : totals)
    run_.times.push_back(std::lerp(start, end, total / totals.back()));
}

Shape evaluated(const Shape& numbers, std::span<const Scalar> symbols,
                std::span<const Word> values) {
  if (std::ranges::all_of(numbers, &SymInt::is_constant)) return numbers;
  const std::vector<Scalar> expressions(numbers.begin(), numbers.end());
  const Words constants = runtime::Expressions::of(symbols, expressions).evaluate(values);
  return {constants.begin(), constants.end()};
}

StepLabel label_in(const TimedRun& run, size_t step) {
  StepLabel label = run.labels->steps[step];
  const Words slots = runtime::evaluate_slots(run.labels->formulas, run.symbols);
  for (const auto& [type, dim, slot] : run.labels->sizes[step])
    label.types[type].sizes[dim] = slots[slot];
  return label;
}

}  // namespace taper::detail
