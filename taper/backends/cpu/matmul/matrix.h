#pragma once

// The last two dimensions of a tensor in memory.

#include <algorithm>
#include <bit>

#include "taper/backends/cpu/library.h"

namespace taper::detail::cpu {

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t multiple) { return ceil_div(a, multiple) * multiple; }

/// The even length of the fewest pieces of `total`, as a multiple of `unit` and at most `most`.
constexpr int64_t piece_length(int64_t total, int64_t most, int64_t unit) {
  return round_up(ceil_div(total, ceil_div(total, most)), unit);
}

/// Rounds up to one of `classes` evenly spaced sizes for each doubling.
constexpr int64_t size_class(int64_t size, int64_t classes) {
  const auto power = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(size)));
  return round_up(size, std::max<int64_t>(power / classes, 1));
}

/// Strides count bytes.
struct Matrix {
  std::byte* data = nullptr;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t row_stride = 0;
  int64_t column_stride = 0;

  Matrix transposed() const { return {data, columns, rows, column_stride, row_stride}; }

  /// At most `count` rows, from `first` on.
  Matrix row_block(int64_t first, int64_t count) const {
    return {data + (first * row_stride), std::min(count, rows - first), columns, row_stride,
            column_stride};
  }

  Matrix column_block(int64_t first, int64_t count) const {
    return transposed().row_block(first, count).transposed();
  }
};

/// How many matrices a tensor holds, and the one at a row-major position among them.
int64_t matrix_count(const TensorType& type);
Matrix matrix_at(const RawTensor& tensor, int64_t position);

/// Whether the rows or the columns are runs of neighbouring elements that do not overlap, for all
/// values of the symbols.
bool consists_of_runs(const TensorType& type);
bool has_contiguous_rows(const TensorType& type);

}  // namespace taper::detail::cpu
