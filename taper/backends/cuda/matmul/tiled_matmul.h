#pragma once

// The generated matrix product.

#include <span>

#include "taper/backends/cuda/matmul/product.h"

namespace taper::detail::cuda {

/// A block computes `rows` by `columns` of the result, and takes in `depth` at each step.
struct MatmulTiling {
  int rows = 0;
  int columns = 0;
  int depth = 0;
  int warps_down = 0;
  int warps_across = 0;
  /// The multiply-adds that a multiprocessor is expected to do in a cycle.
  int rate = 0;
};

struct MatmulPlan {
  MatmulTiling tiling;
  /// Into how many parts each sum is cut. A second kernel adds them, always in the same order.
  int64_t splits = 1;
};

std::span<const MatmulTiling> matmul_tilings(DType dtype);

/// The plan that is expected to be fastest. It depends only on the sizes and the GPU.
MatmulPlan plan_matmul(const Product& product);

void multiply_in_tiles(const Product& product, const MatmulPlan& plan);

}  // namespace taper::detail::cuda
