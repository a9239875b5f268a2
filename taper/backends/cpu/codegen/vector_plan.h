#pragma once

// What is decided about a kernel before any code is emitted: where each instruction goes, and how
// the lane axis is cut into vectors.

#include <optional>
#include <span>
#include <vector>

#include "taper/backends/cpu/codegen/isa.h"
#include "taper/core/loop/kernel.h"

namespace taper::detail::cpu {

struct Placement {
  /// How many loops surround the instruction: the parallel axes first, then its phase's.
  int depth = 0;
  /// Whether its value may differ between lanes.
  bool is_varying = false;
};

/// One loop over part of an axis. The first of two strips takes as many whole steps as fit.
/// Every step starts at a multiple of the width, and has at least one active lane.
struct Strip {
  int width = 1;  // A power of two. A width above the register's is how loops are unrolled.
  bool is_masked = false;
};

/// One or two strips that cover an axis.
using Strips = std::vector<Strip>;

/// The instructions of a lane loop that only moves adjacent elements.
struct RowCopy {
  loop::ValueId load = loop::no_value;
  loop::ValueId store = loop::no_value;
};

struct VectorPlan {
  std::vector<Placement> placements;  // For each instruction.
  Strips parallel_strips;             // For the last parallel axis.
  std::vector<Strips> phase_strips;   // For the last axis of each phase.
  std::optional<RowCopy> row_copy;    // Along the last parallel axis.
};

VectorPlan plan_vectors(const loop::Kernel& kernel, const Isa& isa);

/// The most steps that `strips[which]` takes in one pass over the nest of `axes`, whose last it
/// cuts. Saturates where there is no bound.
int64_t max_steps(std::span<const loop::Axis> axes, const Strips& strips, size_t which);

}  // namespace taper::detail::cpu
