#pragma once

// What a nest's indices allow. Conditions are in the plan's symbols.

#include <optional>
#include <vector>

#include "taper/backends/cuda/codegen/loop_nest.h"

namespace taper::detail::cuda {

inline constexpr int widest_access = 16;  // In bytes.

bool has_serial_axes(const loop::Kernel& kernel);

/// How to access memory several elements at a time: along the last axis of each phase, or in a
/// kernel without serial axes, along the last parallel one.
struct VectorAccess {
  int lanes = 1;
  SymBool condition = true;
  std::vector<int> alignments;  // For each buffer, in bytes.
};

/// The widest, up to `most_lanes`, if each access is contiguous or the same in all lanes.
std::optional<VectorAccess> find_vector_access(const LoopNest& nest, int most_lanes);

/// Whether a load is contiguous along the parallel `axis` but not the last, and any thread may do
/// it.
bool is_transposed_load(const LoopNest& nest, const loop::Instruction& load, size_t axis);

/// Whether all phases walk the same row, and local buffers only carry values within one iteration.
bool can_stay_in_registers(const LoopNest& nest);

/// When the serial iterations of an ordered nest meet only in its scans and reductions.
SymBool are_iterations_independent(const LoopNest& nest);

}  // namespace taper::detail::cuda
