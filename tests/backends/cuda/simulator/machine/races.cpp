#include "tests/backends/cuda/simulator/machine/races.h"

#include <algorithm>
#include <span>

namespace simulator {

void RaceDetector::begin_launch(const Launch& launch) {
  const Kernel& kernel = *launch.kernel;
  launch_time_ = ++now_;
  shared_shift_ = std::countr_zero<unsigned>(kernel.smallest_shared_access);
  global_shift_ = std::countr_zero<unsigned>(kernel.smallest_global_access);
  has_fence_ = kernel.has_fence;
  size_t shared_end = launch.dynamic_shared_bytes > 0
                          ? dynamic_shared_start + launch.dynamic_shared_bytes
                          : static_shared_start + kernel.static_shared_bytes;
  shared_.resize(std::max(shared_.size(), shared_end >> shared_shift_));
  if (!global_.empty()) global_ = {};
}

void RaceDetector::begin_block() {
  block_time_ = barrier_time_ = ++now_;
  acquired_ = false;
}

template <bool IsGlobal, bool Writes>
Mask RaceDetector::note_each(const Access& access, Mask lanes, const PerLane<uint64_t>& addresses) {
  const bool strong = is_strong(access.use);
  const int warp = access.warp, line = access.line,
            shift = IsGlobal ? global_shift_ : shared_shift_;
  const uint64_t now = now_, barrier_time = barrier_time_, warp_time = warp_times_[warp];
  auto is_of_this_warp = [&](const Users& users) {
    return users.thread / warp_size == warp || users.thread == several_lanes + warp;
  };

  Mask racing = 0;
  for_each_lane(lanes, [&](int lane) {
    auto thread = static_cast<int16_t>(warp * warp_size + lane);
    auto is_ordered = [&](const Users& users) {
      if (IsGlobal && users.time < block_time_) return users.time < launch_time_ || acquired_;
      return users.time < barrier_time || users.thread == thread ||
             (users.time < warp_time && is_of_this_warp(users));
    };
    auto check = [&](const Users& users, bool is_of_two_writes) {
      if (is_ordered(users) || (strong && users.strong)) return;
      if ((racing & lane_bit(lane)) == 0 || !is_of_two_writes)
        races_[lane] = {users.line, is_of_two_writes};
      racing |= lane_bit(lane);
    };
    // An aligned access stays within a page.
    uint64_t index = (IsGlobal ? addresses[lane] : static_cast<uint32_t>(addresses[lane])) >> shift;
    Cell* first = IsGlobal ? &global_[index / page_cells][index % page_cells] : &shared_[index];
    for (Cell& cell : std::span(first, access.bytes >> shift)) {
      check(cell.writers, Writes);
      if (Writes) check(cell.readers, false);
      Users& users = Writes ? cell.writers : cell.readers;
      if (is_ordered(users)) {
        users = {now, line, thread, strong};
      } else {
        users.thread =
            static_cast<int16_t>(is_of_this_warp(users) ? several_lanes + warp : several_warps);
        users.strong &= strong;
        if (users.time >= barrier_time) users.time = now;
      }
    }
  });
  return racing;
}

Mask RaceDetector::note(const Access& access, Mask lanes, const PerLane<uint64_t>& addresses) {
  bool writes = is_write(access.use);
  if (!access.is_global) {
    return writes ? note_each<false, true>(access, lanes, addresses)
                  : note_each<false, false>(access, lanes, addresses);
  }
  acquired_ |= has_fence_ && is_strong(access.use) && is_read(access.use);
  return writes ? note_each<true, true>(access, lanes, addresses)
                : note_each<true, false>(access, lanes, addresses);
}

}  // namespace simulator
