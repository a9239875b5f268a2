#include "taper/runtime/timeline.h"

#include <algorithm>
#include <cmath>
#include <ctime>

namespace taper::detail {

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

void RunTimer::end_steps(size_t count) {
  const double start = run_.times.back();
  const double end = seconds_now();
  for (size_t i = 1; i <= count; ++i)
    run_.times.push_back(
        std::lerp(start, end, static_cast<double>(i) / static_cast<double>(count)));
}

Shape evaluated(const Shape& numbers, std::span<const Scalar> symbols,
                std::span<const Word> values) {
  if (std::ranges::all_of(numbers, &SymInt::is_constant)) return numbers;
  Evaluator evaluator(symbols);
  std::vector<size_t> places;
  for (const SymInt& number : numbers) places.push_back(evaluator.add(number));
  std::vector slots(values.begin(), values.end());
  slots.resize(evaluator.slot_count());
  evaluator.run(slots);
  Shape constants;
  for (const size_t place : places) constants.emplace_back(slots[place]);
  return constants;
}

StepLabel label_in(const TimedRun& run, size_t step) {
  StepLabel label = run.labels->steps[step];
  for (TensorType& type : label.types)
    type = {type.dtype, evaluated(type.sizes, run.labels->symbols, run.symbols)};
  return label;
}

}  // namespace taper::detail
