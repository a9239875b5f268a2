// Finds two threads that use the same bytes, one of them writing, with nothing to order them.
#pragma once

#include <array>
#include <cstdint>
#include <unordered_map>
#include <vector>

#include "tests/backends/cuda/simulator/machine/kernel.h"

namespace simulator {

enum class Use {
  Read,
  Write,
  /// Atomic, volatile and relaxed accesses, which do not race with each other.
  StrongRead,
  StrongWrite,
  Atomic,
};

constexpr bool is_strong(Use use) { return use >= Use::StrongRead; }
constexpr bool is_read(Use use) { return use != Use::Write && use != Use::StrongWrite; }
constexpr bool is_write(Use use) { return use != Use::Read && use != Use::StrongRead; }

/// Blocks run one after another, and a clock ticks at each event that orders accesses. So the time
/// of an access tells which launch and block made it, and which barriers have passed since.
class RaceDetector {
 public:
  /// One instruction of a warp.
  struct Access {
    bool is_global;
    int warp, line, bytes;
    Use use;
  };

  struct Race {
    int line;  ///< Of the earlier access.
    bool is_of_two_writes;
  };

  void begin_launch(const Launch& launch);
  void begin_block();
  void pass_barrier() { barrier_time_ = ++now_; }
  void synchronize_warp(int warp) { warp_times_[warp] = ++now_; }

  /// Remembers the access, and returns the lanes in which it races with an earlier one.
  Mask note(const Access& access, Mask lanes, const PerLane<uint64_t>& addresses);
  Race race_of(int lane) const { return races_[lane]; }

 private:
  // The accesses of one kind that nothing has ordered yet.
  struct Users {
    uint64_t time = 0;
    int line = 0;
    int16_t thread =
        0;  // If there are several, `several_lanes` plus their warp, or `several_warps`.
    bool strong = false;
  };
  struct Cell {
    Users readers, writers;
  };
  static constexpr int several_lanes = max_block_threads, several_warps = 2 * max_block_threads;
  static constexpr int page_cells = 256;

  template <bool IsGlobal, bool Writes>
  Mask note_each(const Access& access, Mask lanes, const PerLane<uint64_t>& addresses);

  uint64_t now_ = 0, launch_time_ = 0, block_time_ = 0, barrier_time_ = 0;
  std::array<uint64_t, max_block_threads / warp_size> warp_times_{};
  // A cell stands for as many bytes as the kernel's smallest access has.
  int shared_shift_ = 0, global_shift_ = 0;
  // A block that makes a strong access is taken to see what earlier ones published with a fence.
  bool has_fence_ = false, acquired_ = false;
  PerLane<Race> races_{};
  std::vector<Cell> shared_;
  std::unordered_map<uint64_t, std::array<Cell, page_cells>> global_;
};

}  // namespace simulator
