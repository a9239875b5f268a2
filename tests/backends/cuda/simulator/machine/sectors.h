// Counts the 32-byte sectors of global memory that kernels touch.
#pragma once

#include "tests/backends/cuda/simulator/control.h"
#include "tests/backends/cuda/simulator/machine/races.h"

namespace simulator {

class SectorCounter {
 public:
  explicit SectorCounter(Counts& counts) : counts_(counts) {}

  void begin_block() { ++block_; }
  /// Counts one instruction of a warp.
  void count(Mask lanes, const PerLane<uint64_t>& addresses, Use use);

 private:
  struct Entry {
    uint64_t sector, block;
  };
  /// A block's sectors. It is as large as an L1 cache, and a new sector may push out an old one.
  using Table = std::array<Entry, 8192>;

  bool is_new(Table& table, uint64_t sector) const;

  Counts& counts_;
  uint64_t block_ = 0;
  Table read_{}, written_{};
};

}  // namespace simulator
