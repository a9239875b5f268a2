#pragma once

// The GEMM microkernels, or *tiles*: the innermost loops of a matmul. The loop IR cannot express
// them, because they keep a whole tile in registers. Their strides count bytes.

#include "taper/backends/cpu/codegen/isa.h"
#include "taper/backends/cpu/codegen/kernel_compiler.h"

namespace taper::detail::cpu {

/// A tile has this many rows, and as many vectors in each as leave registers for the operands.
inline constexpr int tile_rows = 6;
constexpr int vectors_per_panel(const Isa& isa) { return isa.register_count / (tile_rows + 2); }

/// The parameters of `tile_gemm`, whose buffers are `a`, `b` and `c`. Only the depth may be
/// zero.
struct TileGemm {
  Word rows = 0;
  Word depth = 0;
  Word last_lanes = 0;  // How many columns the last vector holds.
  Word a_row_stride = 0;
  Word a_column_stride = 0;
  Word c_row_stride = 0;
  Word accumulates = 0;
};

/// What an indirect GEMM takes from a list of OffsetPairs, its fourth buffer, instead of from
/// strides.
enum class Listed : uint8_t {
  Nothing,
  Rows,   // Each link has a row of `a` and one of `c`.
  Depth,  // Each link has a column of `a` and a row of `b`.
};

/// One entry of such a list.
struct OffsetPair {
  Word in_a = 0;
  Word in_other = 0;
};

/// `c = a @ b` or `c += a @ b`, where `b` is the first `vectors` of one packed panel.
Routine tile_gemm(DType dtype, int vectors, Listed listed);

/// The parameters of the packing routines, whose buffers are the source and the target. The target
/// has room for whole vectors in both directions. No size is zero.
struct TilePacking {
  Word rows = 0;
  Word columns = 0;
  Word source_stride = 0;  // The one that is not a single element.
  Word row_stride = 0;
  Word panel_stride = 0;
};

Routine packing_of_rows(DType dtype);
Routine packing_of_columns(DType dtype);
/// Packs columns too, but into a row-major target that has no room to spare.
Routine transposition(DType dtype);

}  // namespace taper::detail::cpu
