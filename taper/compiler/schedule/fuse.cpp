#include "taper/compiler/schedule/fuse.h"

#include <algorithm>

#include "taper/compiler/schedule/layout.h"

namespace taper::detail::schedule {
namespace {

/// A position among the fused tasks.
using Time = ptrdiff_t;
constexpr Time before_all = -1;

// Moving a stage further back keeps its result alive for longer. In a training step, it would undo
// the recomputation that the backward pass chose.
constexpr Time max_distance = 8;

class Fuser {
 public:
  explicit Fuser(const Plan& plan)
      : plan_(plan),
        last_write_(plan.buffers.size(), before_all),
        last_read_(plan.buffers.size(), before_all),
        writer_counts_(plan.buffers.size()) {}

  std::vector<FusedTask> run(std::vector<Task>& tasks) {
    for (const Task& task : tasks) {
      const auto* stage = std::get_if<Stage>(&task);
      if (stage != nullptr && stage->result() != no_buffer) ++writer_counts_[stage->result()];
    }
    for (Task& task : tasks) std::visit([&](auto& one) { add(one); }, task);
    return std::move(fused_);
  }

 private:
  struct Facts {
    bool updates_input = false;
    Time last_consumer = before_all;
  };

  template <class T>
  Time append(T task) {
    fused_.emplace_back(std::move(task));
    facts_.emplace_back();
    return std::ssize(fused_) - 1;
  }

  void add(Call& call) {
    const Time time = std::ssize(fused_);
    for (const Location& operand : call.operands) last_read_[operand.buffer] = time;
    for (const Location& result : call.results) last_write_[result.buffer] = time;
    if (call.op->is_check) last_check_ = time;
    if (call.op->start != nullptr) last_collective_ = time;
    append(std::move(call));
  }

  BufferId updated_input(const Stage& stage) const {
    return stage.result() == no_buffer ? no_buffer : plan_.buffers[stage.result()].version_of;
  }

  // An update of an input can happen in place only after the last reader of the old value. Updates
  // and checks keep their order, so that a failed call has changed what it would have eagerly.
  // Nothing moves ahead of a collective, which would then start later.
  Time earliest_time(const Stage& stage, Time producer) const {
    Time earliest = std::max(producer, last_collective_ + 1);
    if (const BufferId input = updated_input(stage); input != no_buffer) {
      earliest = std::max({earliest, last_read_[input], last_check_ + 1});
    }
    if (!stage.checks.empty()) earliest = std::max({earliest, last_check_, last_update_});
    return earliest;
  }

  // The latest producer, the last readers of the larger operands, and the producer's last consumer.
  SmallVector<Time, 8> candidates(const Stage& stage, Time producer) const {
    SmallVector<Time, 8> times = {producer};
    const double points = estimate_count(extents_of(stage.loops));
    for (const loop::Instruction& load : stage.code) {
      if (load.op != loop::Op::Load) continue;
      const bool is_large = 2 * estimate_count(plan_.buffers[load.buffer].type.sizes) > points;
      const Time reader = last_read_[load.buffer];
      if (is_large && std::ranges::find(times, reader) == times.end()) times.push_back(reader);
    }
    if (producer != before_all && std::holds_alternative<Group>(fused_[producer])) {
      times.push_back(facts_[producer].last_consumer);
    }
    return times;
  }

  Time place(Stage& stage, Time producer) {
    const Time earliest = earliest_time(stage, producer);
    const bool updates_input = updated_input(stage) != no_buffer;
    for (const Time time : candidates(stage, producer)) {
      if (time < earliest) continue;
      const bool is_near = std::ssize(fused_) - time <= max_distance ||
                           (updates_input && facts_[time].updates_input);
      auto* group = std::get_if<Group>(&fused_[time]);
      if (is_near && group != nullptr &&
          group->try_add(stage, plan_.target.max_kernel_instructions))
        return time;
    }
    return append(Group(std::move(stage)));
  }

  void add(Stage& stage) {
    if (stage.coverage == Coverage::Whole && writer_counts_[stage.result()] > 1) {
      stage.coverage = Coverage::Part;
    }
    Time producer = before_all;
    for (const loop::Instruction& load : stage.code) {
      if (load.op == loop::Op::Load) producer = std::max(producer, last_write_[load.buffer]);
    }
    const Time time = place(stage, producer);
    if (producer != before_all && producer != time) facts_[producer].last_consumer = time;
    record(std::get<Group>(fused_[time]).members.back().stage, time);
  }

  void record(const Stage& stage, Time time) {
    for (const loop::Instruction& instruction : stage.code) {
      if (instruction.op == loop::Op::Load) {
        last_read_[instruction.buffer] = std::max(last_read_[instruction.buffer], time);
      }
    }
    if (stage.result() != no_buffer) last_write_[stage.result()] = time;
    if (!stage.checks.empty()) last_check_ = time;
    if (updated_input(stage) != no_buffer) {
      facts_[time].updates_input = true;
      last_update_ = std::max(last_update_, time);
    }
  }

  const Plan& plan_;
  std::vector<FusedTask> fused_;
  std::vector<Facts> facts_;
  std::vector<Time> last_write_;
  std::vector<Time> last_read_;
  std::vector<int> writer_counts_;
  Time last_check_ = before_all;
  Time last_update_ = before_all;
  Time last_collective_ = before_all;
};

}  // namespace

std::vector<FusedTask> fuse(std::vector<Task> tasks, const Plan& plan) {
  return Fuser(plan).run(tasks);
}

}  // namespace taper::detail::schedule
