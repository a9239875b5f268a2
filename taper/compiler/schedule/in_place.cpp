#include "taper/compiler/schedule/in_place.h"

#include <algorithm>
#include <limits>

#include "taper/compiler/schedule/layout.h"
#include "taper/compiler/schedule/stage.h"

namespace taper::detail::schedule {
namespace {

using loop::Op;
using loop::ValueId;

// An access's index, in terms of `axes` if its phase has axes. All such phases have the same ones.
SymInt index_within(const loop::Kernel& kernel, ValueId access,
                    const std::vector<loop::Axis>& axes) {
  const auto phase = std::ranges::upper_bound(kernel.phases, access, {}, &loop::Phase::end);
  Substitution renaming;
  for (size_t i = 0; i < phase->axes.size(); ++i) {
    renaming.emplace_back(phase->axes[i].symbol, axes[i].symbol);
  }
  return substituted(kernel.code[access].index, renaming);
}

// Whether the kernel loads `old` only where it stores `fresh`, and before that.
bool reads_only_what_it_replaces(const Launch& launch, BufferId old, BufferId fresh) {
  if (launch.coverage == Coverage::Ordered) return false;
  const loop::Kernel& kernel = launch.kernel;
  const auto is_access = [&](ValueId id, Op op, BufferId buffer) {
    return kernel.code[id].op == op && launch.buffers[kernel.code[id].buffer] == buffer;
  };
  const std::vector<loop::Axis>& axes =
      std::ranges::max_element(kernel.phases, {}, [](const loop::Phase& phase) {
        return phase.axes.size();
      })->axes;

  ValueId store = 0;
  while (!is_access(store, Op::Store, fresh)) ++store;
  const SymInt stored = index_within(kernel, store, axes);
  for (ValueId id = 0; id < std::ssize(kernel.code); ++id) {
    if (!is_access(id, Op::Load, old)) continue;
    if (id > store || !identical(index_within(kernel, id, axes), stored)) return false;
  }
  return true;
}

class Placer {
 public:
  explicit Placer(Plan& plan)
      : plan_(plan), read_until_(plan.buffers.size()), is_placed_(plan.buffers.size()) {
    for (BufferId id = 0; id < std::ssize(plan.buffers); ++id) {
      occupants_.push_back(id);
      is_placed_[id] = buffer(id).kind == BufferKind::Input || buffer(id).kind == BufferKind::Local;
      if (buffer(id).kind == BufferKind::Output)
        read_until_[id] = std::numeric_limits<size_t>::max();
    }
    for (size_t time = 0; time < plan.steps.size(); ++time) {
      for (const BufferId id : accesses_of(plan.steps[time]).reads) {
        read_until_[id] = std::max(read_until_[id], time + 1);
      }
    }
  }

  void run() {
    for (time_ = 0; time_ < plan_.steps.size(); ++time_) {
      Step& step = plan_.steps[time_];
      const Accesses accesses = accesses_of(step);
      const auto* launch = std::get_if<Launch>(&step);
      // The earlier launches of a row loop still read their operands for later blocks.
      const bool is_in_loop = launch != nullptr && launch->blocking;
      for (const BufferId fresh : accesses.writes) {
        if (!is_placed_[fresh] && !is_in_loop) place(fresh, accesses);
        is_placed_[fresh] = true;
      }
      if (launch == nullptr || launch->coverage != Coverage::Copy) continue;
      const ElidedCopy copy{accesses.reads.front(), accesses.writes.front()};
      if (buffer(copy.from).owner == buffer(copy.to).owner) step = copy;
    }
  }

 private:
  Buffer& buffer(BufferId id) { return plan_.buffers[id]; }

  bool may_overwrite(BufferId old, BufferId fresh) const {
    if (read_until_[old] != time_ + 1) return read_until_[old] <= time_;
    const auto* launch = std::get_if<Launch>(&plan_.steps[time_]);
    return launch != nullptr && reads_only_what_it_replaces(*launch, old, fresh);
  }

  bool is_spare(BufferId old, BufferId fresh) {
    const BufferId owner = buffer(old).owner;
    return buffer(owner).kind == BufferKind::Arena && occupants_[owner] == old &&
           buffer(old).type.dtype == buffer(fresh).type.dtype &&
           identical(bytes_of(buffer(old).type), bytes_of(buffer(fresh).type));
  }

  void place(BufferId fresh, const Accesses& accesses) {
    const BufferId input = buffer(fresh).version_of;
    const bool may_update =
        !plan_.target.reports_failures_late || std::holds_alternative<Launch>(plan_.steps[time_]);
    if (input != no_buffer && may_update && may_overwrite(occupants_[input], fresh)) {
      take_over(input, fresh);
      return;
    }
    for (const BufferId old : accesses.reads) {
      if (is_spare(old, fresh) && may_overwrite(old, fresh)) {
        take_over(buffer(old).owner, fresh);
        return;
      }
    }
  }

  void take_over(BufferId owner, BufferId fresh) {
    occupants_[owner] = fresh;
    buffer(fresh).owner = owner;
    if (buffer(fresh).kind == BufferKind::Output) {
      buffer(owner).kind = BufferKind::Output;
      buffer(owner).position = buffer(fresh).position;
    }
  }

  Plan& plan_;
  size_t time_ = 0;
  std::vector<size_t> read_until_;   // One past the last step that reads each buffer.
  std::vector<BufferId> occupants_;  // What each owner's memory holds now.
  std::vector<bool> is_placed_;
};

}  // namespace

void place_in_place(Plan& plan) { Placer(plan).run(); }

}  // namespace taper::detail::schedule
