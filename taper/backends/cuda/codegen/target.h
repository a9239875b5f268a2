#pragma once

#include "taper/runtime/target_info.h"

namespace taper::detail::cuda {

/// A launch costs as much as moving a few megabytes, and arithmetic little beside memory.
inline constexpr TargetInfo gpu_target = {
    .max_kernel_instructions = 512,
    .max_inlined_cost = 256,
    .max_repeated_cost = 24,
    .max_broadcast_cost = 12,
    .max_short_row = 4,
    // A block reduces a row or a few columns, so a split pays only where the blocks are few and
    // each would take longer than another launch.
    .max_split_rows = 64,
    .row_piece = 8192,
    .shortest_row = 256,
    .max_split_columns = 4096,
    .column_piece = 512,
    .min_pieces = 8,
    .max_batched_points = 1 << 21,
    .reports_failures_late = true,
};

}  // namespace taper::detail::cuda
