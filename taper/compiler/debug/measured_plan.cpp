#include "taper/compiler/debug/measured_plan.h"

#include <algorithm>
#include <map>

#include "taper/compiler/schedule/layout.h"
#include "taper/core/base/fail.h"

namespace taper::detail {
namespace {

using schedule::BufferId;

/// Gives sizes the values that they had in a run, or estimates without one.
class SizeReader {
 public:
  SizeReader(const schedule::Plan& plan, const TimedRun* run) : plan_(plan), run_(run) {}

  Shape operator()(Shape numbers) const {
    if (run_ != nullptr) return evaluated(numbers, plan_.symbols, run_->symbols);
    for (SymInt& number : numbers) number = estimate(number);
    return numbers;
  }
  int64_t number(const SymInt& value) const { return (*this)({value}).front().value(); }

 private:
  const schedule::Plan& plan_;
  const TimedRun* run_;
};

/// Returns a run of the plan, if there was one.
const TimedRun* add_times(MeasuredPlan& measured, const ProgramLabels& labels,
                          const std::vector<Timeline>& profile_runs) {
  const TimedRun* example = nullptr;
  std::vector samples(measured.steps.size(), std::vector<double>(profile_runs.size()));
  for (size_t i = 0; i < profile_runs.size(); ++i) {
    for (const TimedRun& run : profile_runs[i]) {
      if (run.labels.get() != &labels) continue;
      example = &run;
      for (size_t step = 0; step < run.step_count(); ++step)
        samples[step][i] += run.seconds_of(step);
    }
  }
  for (size_t step = 0; example != nullptr && step < samples.size(); ++step) {
    std::ranges::sort(samples[step]);
    measured.seconds += measured.steps[step].seconds = samples[step][profile_runs.size() / 2];
  }
  return example;
}

void add_readers(MeasuredPlan& measured, const schedule::Plan& plan) {
  std::vector<std::vector<size_t>> writers(plan.buffers.size());
  size_t time = 0;
  for (const schedule::Step& step : plan.steps) {
    if (const auto* elided = std::get_if<schedule::ElidedCopy>(&step)) {
      writers[elided->to] = writers[elided->from];
      continue;
    }
    const schedule::Accesses accesses = accesses_of(step);
    for (const BufferId buffer : accesses.reads) {
      for (const size_t writer : writers[buffer]) {
        std::vector<size_t>& readers = measured.steps[writer].readers;
        if (readers.empty() || readers.back() != time) readers.push_back(time);
      }
    }
    for (const BufferId buffer : accesses.writes) writers[buffer].push_back(time);
    ++time;
  }
}

void add_blocks(MeasuredPlan& measured, const schedule::Plan& plan, const SizeReader& sizes) {
  std::map<BufferId, size_t> positions;
  size_t time = 0;
  const auto touch = [&](BufferId id) {
    const BufferId owner = plan.buffers[id].owner;
    const schedule::Buffer& buffer = plan.buffers[owner];
    if (buffer.kind != schedule::BufferKind::Arena || schedule::is_empty(buffer.type)) return;
    const auto [position, is_new] = positions.try_emplace(owner, measured.blocks.size());
    if (is_new) {
      measured.blocks.push_back({sizes.number(buffer.arena_offset),
                                 sizes.number(schedule::bytes_of(buffer.type)), time, time,
                                 fmt::format("{}{}", buffer.type.dtype, sizes(buffer.type.sizes))});
    }
    measured.blocks[position->second].last_step = time;
  };
  for (const schedule::Step& step : plan.steps) {
    if (label_of(step) == nullptr) continue;
    const schedule::Accesses accesses = accesses_of(step);
    std::ranges::for_each(accesses.reads, touch);
    std::ranges::for_each(accesses.writes, touch);
    ++time;
  }
}

}  // namespace

MeasuredPlan::MeasuredPlan(const Journal::Kernels& kernels,
                           const std::vector<Timeline>& profile_runs)
    : title(kernels.title) {
  for (const schedule::Step& step : kernels.plan.steps) {
    if (const StepLabel* label = label_of(step)) steps.push_back({*label});
  }
  const TimedRun* run = add_times(*this, *kernels.labels, profile_runs);
  has_run = run != nullptr;
  for (size_t step = 0; has_run && step < steps.size(); ++step)
    steps[step].label = label_in(*run, step);

  const SizeReader sizes(kernels.plan, run);
  add_readers(*this, kernels.plan);
  add_blocks(*this, kernels.plan, sizes);
  arena_bytes = sizes.number(kernels.plan.arena_bytes);
  for (const TensorType& type : kernels.plan.outputs)
    output_bytes += sizes.number(numel(type.sizes) * itemsize(type.dtype));
}

}  // namespace taper::detail
