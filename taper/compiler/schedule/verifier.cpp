#include <map>
#include <unordered_set>

#include "taper/compiler/schedule/arena.h"
#include "taper/compiler/schedule/layout.h"
#include "taper/compiler/schedule/plan.h"
#include "taper/core/base/fail.h"

namespace taper::detail::schedule {
namespace {

void require(bool holds, const Plan& plan, BufferId buffer, std::string_view fault) {
  if (!holds) fail<InternalError>("invalid plan: b{} {}\n{}", buffer, fault, to_string(plan));
}

// Follows which buffer each piece of memory holds.
void verify_contents(const Plan& plan) {
  std::vector<BufferId> held(plan.buffers.size(), no_buffer);
  for (BufferId id = 0; std::cmp_less(id, plan.input_count); ++id) held[id] = id;
  const auto require_held = [&](BufferId id, std::string_view fault) {
    const Buffer& buffer = plan.buffers[id];
    require(is_empty(buffer.type) || held[buffer.owner] == id, plan, id, fault);
  };

  for (const Step& step : plan.steps) {
    const Accesses accesses = accesses_of(step);
    for (const BufferId id : accesses.reads) require_held(id, "is read but not in its memory");
    for (const BufferId id : accesses.writes) {
      const Buffer& buffer = plan.buffers[id];
      const bool is_input = plan.buffers[buffer.owner].kind == BufferKind::Input;
      require(!is_input || buffer.version_of == buffer.owner, plan, id, "overwrites an input");
      held[buffer.owner] = id;
    }
    if (const auto* elided = std::get_if<ElidedCopy>(&step)) {
      require(plan.buffers[elided->from].owner == plan.buffers[elided->to].owner, plan, elided->to,
              "is handed other memory than its own");
    }
  }

  for (BufferId id = 0; id < std::ssize(plan.buffers); ++id) {
    const Buffer& buffer = plan.buffers[id];
    if (buffer.kind == BufferKind::Input) require_held(id, "does not get its final value");
    if (buffer.kind != BufferKind::Output) continue;
    const BufferId last = held[buffer.owner];
    require(last != no_buffer && plan.buffers[last].kind == BufferKind::Output, plan, id,
            "is an output, but is not in its memory at the end");
  }
}

/// The blocks that are live. Those of symbolic size can be told apart only by where they start.
class LiveBlocks {
 public:
  bool add(const SymInt& offset, const SymInt& bytes) {
    if (!bytes.is_constant()) return symbolic_.insert(offset).second;
    const int64_t begin = offset.value();
    const int64_t end = begin + bytes.value();
    const auto next = ends_.lower_bound(begin);
    if (next != ends_.end() && next->first < end) return false;
    if (next != ends_.begin() && std::prev(next)->second > begin) return false;
    return ends_.emplace(begin, end).second;
  }

  void remove(const SymInt& offset, const SymInt& bytes) {
    if (bytes.is_constant()) {
      ends_.erase(offset.value());
    } else {
      symbolic_.erase(offset);
    }
  }

 private:
  std::map<int64_t, int64_t> ends_;
  std::unordered_set<SymInt, Structural, Structural> symbolic_;
};

void verify_arena(const Plan& plan, BufferKind kind, const SymInt& total_bytes) {
  LiveBlocks live;
  for (const ArenaEvent& event : arena_events(plan, kind)) {
    const Buffer& buffer = plan.buffers[event.buffer];
    const SymInt bytes = bytes_of(buffer.type);
    if (!event.begins) {
      live.remove(buffer.arena_offset, bytes);
      continue;
    }
    require(live.add(buffer.arena_offset, bytes), plan, event.buffer, "overlaps a live buffer");
    require(!always(buffer.arena_offset + bytes > total_bytes), plan, event.buffer,
            "ends outside the arena");
  }
}

}  // namespace

void verify(const Plan& plan) {
  for (const Step& step : plan.steps) {
    if (const auto* launch = std::get_if<Launch>(&step)) loop::verify(launch->kernel);
  }
  verify_contents(plan);
  verify_arena(plan, BufferKind::Arena, plan.arena_bytes);
  verify_arena(plan, BufferKind::Block, plan.block_bytes);
}

}  // namespace taper::detail::schedule
