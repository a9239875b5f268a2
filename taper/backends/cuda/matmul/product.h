#pragma once

#include "taper/backends/cuda/tiles/batch.h"

namespace taper::detail::cuda {

/// A factor as it lies in memory.
struct Factor {
  BatchedMatrix stored;  // Row-major, and its rows do not overlap.
  bool is_transposed = false;

  /// The rows or the columns of `matrix` must be runs.
  Factor(const BatchedMatrix& matrix, int64_t item) {
    is_transposed = (matrix.columns > 1 && matrix.column_stride != item) ||
                    (matrix.rows > 1 && matrix.row_stride < matrix.columns * item);
    stored = is_transposed ? matrix.transposed() : matrix;
  }
};

/// A batch of `c = a @ b`, in which `c` is contiguous and not empty.
struct Product {
  DType dtype;
  BatchWords<int64_t> batch_sizes;
  int64_t count;
  int64_t rows;
  int64_t columns;
  int64_t depth;
  Factor a;
  Factor b;
  BatchedMatrix c;

  /// The batch holds `a`, `b` and `c`.
  Product(DType type, const Batch& batch)
      : dtype(type),
        batch_sizes(batch.sizes),
        count(batch.count()),
        rows(batch.matrices[2].rows),
        columns(batch.matrices[2].columns),
        depth(batch.matrices[0].columns),
        a(batch.matrices[0], itemsize(type)),
        b(batch.matrices[1], itemsize(type)),
        c(batch.matrices[2]) {}
};

}  // namespace taper::detail::cuda
