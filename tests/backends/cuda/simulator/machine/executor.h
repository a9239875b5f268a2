#pragma once

#include "tests/backends/cuda/simulator/machine/warp.h"

namespace simulator {

/// Runs launches: one block at a time, and each warp of it up to the next barrier. It keeps its
/// buffers from one launch to the next, so that a small one is cheap.
class Executor {
 public:
  Executor(const Memory& memory, Control& control) : memory_(memory), control_(control) {}

  /// Throws a `Failure` at the kernel's first fault.
  void run(const Launch& launch);

 private:
  void run_block(Block& block, std::span<Warp> warps);
  void give_registers(Warp& warp, const Kernel& kernel);

  const Memory& memory_;
  Control& control_;
  RaceDetector races_;
  SectorCounter sectors_{control_.counts};
  std::array<Warp, max_block_threads / warp_size> warps_;
  std::vector<std::byte> shared_ = std::vector<std::byte>(dynamic_shared_start + max_shared_bytes);
  // A warp takes over the registers of one that has ended, while they are still in the cache.
  std::array<std::vector<uint64_t>, max_block_threads / warp_size> register_files_;
  size_t files_in_use_ = 0;
};

}  // namespace simulator
