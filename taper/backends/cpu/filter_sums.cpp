#include "taper/backends/cpu/filter_sums.h"

namespace taper::detail::cpu {
namespace {

template <class Number>
void add_numbers(std::byte* sums, const std::byte* terms, size_t bytes) {
  auto* sum = reinterpret_cast<Number*>(sums);
  const auto* term = reinterpret_cast<const Number*>(terms);
#pragma omp simd
  for (size_t i = 0; i < bytes / sizeof(Number); ++i) sum[i] += term[i];
}

}  // namespace

void add_to(DType dtype, std::byte* sums, const std::byte* terms, size_t bytes) {
  (dtype == DType::Float32 ? add_numbers<float> : add_numbers<double>)(sums, terms, bytes);
}

void store_filters(const Tiles& tiles, Matrix sums, const Images& filters, int64_t first_filter,
                   int64_t first_channel) {
  const int64_t item = tiles.item_bytes();
  const int64_t taps = filters.first.rows;
  const int64_t tap_bytes = sums.row_stride / taps;
  const Matrix corner = filters[first_filter].column_block(first_channel, sums.rows);
  if (corner.column_stride != item) {
    const int64_t rows = sums.rows * taps;
    return tiles.copy_exactly({sums.data, rows, sums.columns, tap_bytes, item},
                              {corner.data, rows, sums.columns, item, filters.stride});
  }
  for (int64_t tap = 0; tap < taps; ++tap, sums.data += tap_bytes) {
    tiles.copy_exactly(
        sums, {corner.row_block(tap, 1).data, sums.rows, sums.columns, item, filters.stride});
  }
}

}  // namespace taper::detail::cpu
