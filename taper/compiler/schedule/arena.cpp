#include "taper/compiler/schedule/arena.h"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>

#include "taper/compiler/schedule/layout.h"

namespace taper::detail::schedule {
namespace {

/// Best fit over a growing range, in which neighbouring gaps merge.
class ConstantBlocks {
 public:
  int64_t take(int64_t bytes) {
    if (const auto fit = by_size_.lower_bound({bytes, 0}); fit != by_size_.end()) {
      const auto [size, offset] = *fit;
      remove_gap(offset);
      if (size > bytes) add_gap(offset + bytes, size - bytes);
      return offset;
    }
    const int64_t offset = absorb_gap_before(end_);
    end_ = offset + bytes;
    return offset;
  }

  void give_back(int64_t offset, int64_t bytes) {
    int64_t end = offset + bytes;
    if (gaps_.contains(end)) end += remove_gap(end);
    const int64_t begin = absorb_gap_before(offset);
    add_gap(begin, end - begin);
  }

  int64_t end() const { return end_; }

 private:
  void add_gap(int64_t offset, int64_t size) {
    gaps_.emplace(offset, size);
    by_size_.emplace(size, offset);
  }

  int64_t remove_gap(int64_t offset) {
    const int64_t size = gaps_.extract(offset).mapped();
    by_size_.erase({size, offset});
    return size;
  }

  // Removes the gap that ends at `offset`, if there is one, and returns where free memory starts.
  int64_t absorb_gap_before(int64_t offset) {
    const auto next = gaps_.lower_bound(offset);
    if (next == gaps_.begin()) return offset;
    const auto [begin, size] = *std::prev(next);
    return begin + size == offset ? offset - remove_gap(begin) : offset;
  }

  std::map<int64_t, int64_t> gaps_;
  std::set<std::pair<int64_t, int64_t>> by_size_;
  int64_t end_ = 0;
};

/// Symbolic sizes cannot be compared, so a block is reused only for the same size.
class SymbolicBlocks {
 public:
  explicit SymbolicBlocks(int64_t begin) : end_(begin) {}

  SymInt take(const SymInt& bytes) {
    std::vector<SymInt>& offsets = free_[bytes];
    if (offsets.empty()) return std::exchange(end_, end_ + bytes);
    SymInt offset = std::move(offsets.back());
    offsets.pop_back();
    return offset;
  }

  void give_back(const SymInt& offset, const SymInt& bytes) { free_[bytes].push_back(offset); }

  const SymInt& end() const { return end_; }

 private:
  std::unordered_map<SymInt, std::vector<SymInt>, Structural, Structural> free_;
  SymInt end_;
};

SymInt block_size(const Buffer& buffer) {
  return (bytes_of(buffer.type) + (buffer_alignment - 1)) / buffer_alignment * buffer_alignment;
}

SmallVector<BufferId, 8> arena_owners(const Plan& plan, const Step& step, BufferKind kind) {
  SmallVector<BufferId, 8> owners;
  const auto add = [&](BufferId id) {
    const BufferId owner = plan.buffers[id].owner;
    const Buffer& buffer = plan.buffers[owner];
    const bool is_new = std::ranges::find(owners, owner) == owners.end();
    if (buffer.kind == kind && !is_empty(buffer.type) && is_new) owners.push_back(owner);
  };
  const Accesses accesses = accesses_of(step);
  std::ranges::for_each(accesses.reads, add);
  std::ranges::for_each(accesses.writes, add);
  return owners;
}

/// Gives offsets to the buffers of constant size, and returns the bytes that they need.
int64_t place_constant_blocks(const std::vector<ArenaEvent>& events, Plan& plan) {
  ConstantBlocks constant;
  for (const ArenaEvent& event : events) {
    Buffer& buffer = plan.buffers[event.buffer];
    if (!bytes_of(buffer.type).is_constant()) continue;
    if (event.begins) {
      buffer.arena_offset = constant.take(block_size(buffer).value());
    } else {
      constant.give_back(buffer.arena_offset.value(), block_size(buffer).value());
    }
  }
  return constant.end();
}

}  // namespace

std::vector<ArenaEvent> arena_events(const Plan& plan, BufferKind kind) {
  std::vector<int> steps_left(plan.buffers.size());
  for (const Step& step : plan.steps) {
    for (const BufferId owner : arena_owners(plan, step, kind)) ++steps_left[owner];
  }
  std::vector<ArenaEvent> events;
  std::vector<bool> has_begun(plan.buffers.size());
  std::vector<ArenaEvent>
      ends;  // Launches that run together keep their memory until all have ended.
  for (const Step& step : plan.steps) {
    const auto* launch = std::get_if<Launch>(&step);
    if (launch == nullptr || !launch->joins_previous || kind == BufferKind::Block) {
      events.insert(events.end(), ends.begin(), ends.end());
      ends.clear();
    }
    const auto owners = arena_owners(plan, step, kind);
    for (const BufferId owner : owners) {
      if (!has_begun[owner]) events.push_back({owner, true});
      has_begun[owner] = true;
    }
    for (const BufferId owner : owners) {
      if (--steps_left[owner] == 0) ends.push_back({owner, false});
    }
  }
  events.insert(events.end(), ends.begin(), ends.end());
  return events;
}

void plan_arena(Plan& plan) {
  plan.block_bytes = place_constant_blocks(arena_events(plan, BufferKind::Block), plan);
  const std::vector<ArenaEvent> events = arena_events(plan, BufferKind::Arena);
  SymbolicBlocks symbolic(place_constant_blocks(events, plan));
  for (const ArenaEvent& event : events) {
    Buffer& buffer = plan.buffers[event.buffer];
    if (bytes_of(buffer.type).is_constant()) continue;
    if (event.begins) {
      buffer.arena_offset = symbolic.take(block_size(buffer));
    } else {
      symbolic.give_back(buffer.arena_offset, block_size(buffer));
    }
  }
  plan.arena_bytes = symbolic.end();
}

}  // namespace taper::detail::schedule
