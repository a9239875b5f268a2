#pragma once

// What is decided before any code is emitted: which thread runs which points, and when.

#include <memory>
#include <string>
#include <vector>

#include "taper/backends/cuda/codegen/access_pattern.h"

namespace taper::detail::cuda {

inline constexpr int tile_side = 32;

/// A *team* of threads shares the serial loops of one point. A thread takes `steps` runs of `lanes`
/// adjacent elements at a time, its *slots*, and issues each load for all of them before it waits.
/// The slots are points in a kernel without serial axes, and serial iterations in any other.
struct Mapping {
  int threads = 256;
  int team = 1;
  /// Whether neighbouring threads have neighbouring points, instead of being one team.
  bool is_across_points = false;
  /// With more than one, each access is the same in all lanes, or contiguous and aligned.
  int lanes = 1;
  int steps = 1;
  /// Whether the team's slots hold a whole row, which then stays in registers between phases.
  bool is_resident = false;
  /// If not negative, blocks are square tiles of this axis and the last one.
  int tile_axis = -1;
  /// Whether positions and offsets fit 32 bits.
  bool is_narrow = true;
  /// Whether the grid may have fewer blocks than the points need, so that each block loops.
  bool has_block_loop = false;
};

std::string to_string(const Mapping& mapping);

/// One way to run a nest. Its expressions are in the plan's symbols.
struct Variant {
  std::shared_ptr<const LoopNest> nest;
  Mapping mapping;
  SymBool condition = true;
  /// For each buffer, in bytes. Empty if those of the elements will do.
  std::vector<int> alignments;
  SymInt blocks;
  SymInt scratch_bytes;
};

/// The best first. The last has no conditions. Those of a piece all have one size of block.
std::vector<Variant> plan_variants(LoopNest nest, bool is_piece);

int points_per_block(const loop::Kernel& kernel, const Mapping& mapping);

/// What a local buffer takes of each team's scratch memory.
SymInt local_bytes(const LoopNest& nest, size_t buffer);

}  // namespace taper::detail::cuda
