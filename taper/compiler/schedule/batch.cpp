#include "taper/compiler/schedule/batch.h"

#include <algorithm>
#include <span>

#include "taper/core/symbolic/algebra.h"

namespace taper::detail::schedule {
namespace {

class Batcher {
 public:
  explicit Batcher(const Plan& plan)
      : plan_(plan), after_write_(plan.buffers.size()), after_use_(plan.buffers.size()) {}

  /// `unit` is one step, or the pieces of one buffer.
  void add(std::span<Step> unit) {
    const Needs needs = needs_of(unit);
    if (std::holds_alternative<ElidedCopy>(unit.front()) && needs.earliest > 0) {
      record(needs, needs.earliest - 1);
      batches_[needs.earliest - 1].others.push_back(std::move(unit.front()));
      return;
    }
    const bool may_join =
        std::ranges::all_of(unit, [&](const Step& step) { return is_small(step); });
    Time time = may_join ? std::max(needs.earliest, std::ssize(batches_) - max_distance)
                         : std::ssize(batches_);
    while (time < std::ssize(batches_) && batches_[time].joined.empty()) ++time;
    if (time == std::ssize(batches_)) batches_.emplace_back();
    record(needs, time);
    std::ranges::move(unit,
                      std::back_inserter(may_join ? batches_[time].joined : batches_[time].others));
  }

  std::vector<Step> finish() {
    std::vector<Step> steps;
    for (Batch& batch : batches_) {
      for (size_t i = 1; i < batch.joined.size(); ++i)
        std::get<Launch>(batch.joined[i]).joins_previous = true;
      std::ranges::move(batch.joined, std::back_inserter(steps));
      std::ranges::move(batch.others, std::back_inserter(steps));
    }
    return steps;
  }

 private:
  /// A position among the batches.
  using Time = ptrdiff_t;

  // Moving a launch further up keeps its result alive for longer.
  static constexpr Time max_distance = 8;

  struct Batch {
    std::vector<Step> joined;
    std::vector<Step> others;  // They follow in turn.
  };

  struct Needs {
    // By owner.
    std::vector<BufferId> reads;
    std::vector<BufferId> writes;
    bool may_fail = false;
    bool updates_input = false;
    bool is_collective = false;
    Time earliest = 0;
  };

  bool is_small(const Step& step) const {
    const auto* launch = std::get_if<Launch>(&step);
    return launch != nullptr && estimate(launch->points) <= plan_.target.max_batched_points &&
           std::ranges::all_of(launch->kernel.phases,
                               [](const loop::Phase& phase) { return phase.axes.empty(); });
  }

  // Updates and checks keep their order, so that a failed call has changed what it would have
  // eagerly. Nothing moves ahead of a collective or of the wait for one.
  Needs needs_of(std::span<const Step> unit) const {
    Needs needs;
    for (const Step& step : unit) {
      const Accesses accesses = accesses_of(step);
      for (const BufferId id : accesses.reads) needs.reads.push_back(plan_.buffers[id].owner);
      for (const BufferId id : accesses.writes) needs.writes.push_back(plan_.buffers[id].owner);
      const auto* launch = std::get_if<Launch>(&step);
      const auto* call = std::get_if<Call>(&step);
      needs.may_fail |=
          (launch != nullptr && !launch->checks.empty()) || (call != nullptr && call->op->is_check);
      needs.is_collective |=
          std::holds_alternative<Wait>(step) || (call != nullptr && call->op->start != nullptr);
    }
    const auto follow = [&](Time time) { needs.earliest = std::max(needs.earliest, time); };
    for (const BufferId owner : needs.reads) follow(after_write_[owner]);
    for (const BufferId owner : needs.writes) {
      follow(after_use_[owner]);
      needs.updates_input |= plan_.buffers[owner].kind == BufferKind::Input;
    }
    follow(after_collective_);
    if (needs.may_fail || needs.updates_input) follow(after_check_);
    if (needs.may_fail) follow(after_update_);
    return needs;
  }

  void record(const Needs& needs, Time time) {
    const auto advance = [&](Time& after) { after = std::max(after, time + 1); };
    for (const BufferId owner : needs.reads) advance(after_use_[owner]);
    for (const BufferId owner : needs.writes) {
      advance(after_use_[owner]);
      advance(after_write_[owner]);
    }
    if (needs.may_fail) advance(after_check_);
    if (needs.updates_input) advance(after_update_);
    if (needs.is_collective) advance(after_collective_);
  }

  const Plan& plan_;
  std::vector<Batch> batches_;
  // The first batch after the last such event.
  std::vector<Time> after_write_;
  std::vector<Time> after_use_;
  Time after_check_ = 0;
  Time after_update_ = 0;
  Time after_collective_ = 0;
};

}  // namespace

void batch_launches(Plan& plan) {
  if (plan.target.max_batched_points == 0) return;
  Batcher batcher(plan);
  const std::span<Step> steps = plan.steps;
  for (size_t begin = 0, end = 1; begin < steps.size(); begin = end++) {
    while (end < steps.size() && are_pieces_of_one_buffer(steps[begin], steps[end], plan)) ++end;
    batcher.add(steps.subspan(begin, end - begin));
  }
  plan.steps = batcher.finish();
}

}  // namespace taper::detail::schedule
