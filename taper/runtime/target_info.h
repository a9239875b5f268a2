#pragma once

#include <cstddef>
#include <cstdint>

namespace taper::detail {

/// The numbers by which the scheduler shapes kernels for a device. They must not depend on the
/// machine that runs the program, since they decide the order of sums.
struct TargetInfo {
  // Fusion. Costs count additions; see `cost_of`.

  size_t max_kernel_instructions = 0;
  /// Above these costs an expression is stored and not computed where it is read: if each element
  /// is read once, if it is read by several kernels, and if it is broadcast.
  int max_inlined_cost = 0;
  int max_repeated_cost = 0;
  int max_broadcast_cost = 0;
  /// A reduced row this short fills too few lanes, so the lanes run across rows instead.
  int64_t max_short_row = 0;

  // A long reduction with few results is split into pieces, whose partial results are then reduced.

  /// For reductions along memory: the most results that are still few, and the terms in a piece.
  int64_t max_split_rows = 0;
  int64_t row_piece = 0;
  /// The rows of the reduced tensor serve as the pieces, if they are at least this long.
  int64_t shortest_row = 0;
  /// For reductions across memory: the most results that are still few, and the fewest rows in a
  /// piece.
  int64_t max_split_columns = 0;
  int64_t column_piece = 0;
  int64_t min_pieces = 0;

  /// The most rows that a block of a row loop has, which is a multiple of 32. Zero if the device
  /// runs no such loops; see compiler/schedule/rows.
  int64_t rows_per_block = 0;

  /// Elementwise launches of up to this many points start together with others, where they can.
  int64_t max_batched_points = 0;

  /// Whether the steps after a failed check still run. Kernels then leave the inputs alone, but a
  /// library does not, so no call may write straight into one.
  bool reports_failures_late = false;
};

}  // namespace taper::detail
