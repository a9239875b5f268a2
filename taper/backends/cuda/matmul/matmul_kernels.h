#pragma once

#include "taper/backends/cuda/matmul/tiled_matmul.h"
#include "taper/backends/cuda/tiles/tile_kernel.h"

namespace taper::detail::cuda {

template <class Word>
struct MatmulArguments {
  MatricesArgument<Word> a;
  MatricesArgument<Word> b;
  Word c;  // Contiguous, as [splits, count, rows, columns].
  BatchWords<Word> batch_sizes;
  Word count;
  Word rows;
  Word columns;
  Word depth;
  Word split_depth;  // A multiple of the tiling's.
};

struct MatmulVariant {
  struct Layout {
    bool is_transposed = false;
    bool is_aligned = false;
  };

  DType dtype;
  DType result_dtype;
  MatmulTiling tiling;
  Layout a;
  Layout b;
  bool is_result_aligned;
};

/// Takes a block for each tile of `c`. It refers to `variant`.
TileKernel matmul_kernel(const MatmulVariant& variant);

template <class Word>
struct SumArguments {
  Word parts;  // As [splits, count], in the dtype of sums.
  Word result;
  Word splits;
  Word count;
};

inline constexpr int sums_per_block = 128;

/// Adds the parts of split sums, and rounds them to `dtype`.
TileKernel sum_kernel(DType dtype);

}  // namespace taper::detail::cuda
