// The state of a running block and of its warps.
#pragma once

#include <string_view>

#include "tests/backends/cuda/simulator/control.h"
#include "tests/backends/cuda/simulator/error.h"
#include "tests/backends/cuda/simulator/machine/kernel.h"
#include "tests/backends/cuda/simulator/machine/memory.h"
#include "tests/backends/cuda/simulator/machine/races.h"
#include "tests/backends/cuda/simulator/machine/sectors.h"

namespace simulator {

struct Block {
  const Launch& launch;
  const Memory& memory;
  RaceDetector& races;
  SectorCounter& sectors;
  Control& control;
  std::byte* shared;  ///< Its address zero.
  Dim3 index;
  int64_t steps = 0;
  /// How many threads came to the last barrier, and how many with a true predicate.
  uint32_t arrived = 0, votes = 0;
};

/// A `cp.async` that no wait has completed yet.
struct PendingCopy {
  int lane;
  uint32_t group, address;
  int bytes;
  std::array<std::byte, 16> data;
};

struct Warp {
  Block* block = nullptr;
  int index = 0;
  std::byte* registers = nullptr;  ///< They are followed by each lane's local memory.
  const std::byte* constants = nullptr;

  const Step* current = nullptr;
  PerLane<int> next_steps{};  ///< Of the lanes that are not running.
  Mask alive = 0;
  Mask at_barrier = 0;
  Mask gathering = 0;  ///< These wait for other lanes.

  std::vector<PendingCopy> pending_copies;
  PerLane<uint32_t> committed_groups{};

  template <typename T>
  const T* read(Value value) const {
    return reinterpret_cast<const T*>((value.constant ? constants : registers) + value.offset);
  }
  template <typename T>
  T* write(Value value) {
    return reinterpret_cast<T*>(registers + value.offset);
  }

  /// One lane of a value of either width.
  uint64_t get(Value value, int lane) const {
    return value.wide ? read<uint64_t>(value)[lane] : read<uint32_t>(value)[lane];
  }
  void set(Value value, int lane, uint64_t bits) {
    if (value.wide) {
      write<uint64_t>(value)[lane] = bits;
    } else {
      write<uint32_t>(value)[lane] = bits;
    }
  }

  /// The lanes in which a value of 32 bits is not zero.
  Mask where(Value value) const {
    const auto* lanes = read<uint32_t>(value);
    Mask mask = 0;
    for (int lane = 0; lane < warp_size; ++lane) mask |= Mask{lanes[lane] != 0} << lane;
    return mask;
  }

  const Step& next_step(int lane) const { return block->launch.kernel->steps[next_steps[lane]]; }

  /// Runs until each lane waits or has exited, or until other warps should have a turn.
  void run();
  bool can_run() const { return (alive & ~at_barrier & ~gathering) != 0; }

  /// Ends the launch with a report that names the kernel, the thread and the current line.
  [[noreturn]] void fault(int lane, Result result, std::string_view what) const;
};

}  // namespace simulator
