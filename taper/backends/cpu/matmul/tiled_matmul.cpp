#include "taper/backends/cpu/matmul/tiled_matmul.h"

#include <cmath>

#include "taper/backends/cpu/parallel.h"

namespace taper::detail::cpu {
namespace {

// A packed block of the right factor takes up to 512 KB with AVX-512 and half that with AVX2, which
// the second-level caches of such CPUs hold. Deep blocks save passes over the result.
constexpr int64_t most_block_vectors = 8192;
constexpr int64_t most_block_depth = 512;
constexpr int64_t most_row_vectors = 32;
constexpr int64_t matmul_block_height = 48;
constexpr int64_t first_level_bytes = 16 << 10;

// Each thread packs the columns that it needs, so its share of the result should be nearly square.
int64_t band_count(int64_t rows, int64_t columns, int threads) {
  const double aspect = static_cast<double>(rows) / static_cast<double>(columns);
  return std::clamp<int64_t>(std::lround(std::sqrt(threads * aspect)), 1, threads);
}

int64_t widest_block(const Tiles& tiles, int64_t depth) {
  const int64_t columns = std::min(most_block_vectors / depth, most_row_vectors) * tiles.lanes();
  return columns - (columns % tiles.panel_width());
}

}  // namespace

TiledMatmul::TiledMatmul(const Tiles& tiles, const Matrix& a, const Matrix& b, int threads)
    : tiles_(tiles),
      threads_(threads),
      bands_(band_count(a.rows, b.columns, threads)),
      depth_(piece_length(a.columns, most_block_depth, 1)),
      width_(piece_length(
          b.columns, std::min(widest_block(tiles, depth_), ceil_div(b.columns * bands_, threads)),
          tiles.panel_width())),
      left_bytes_(tiles.bytes_for(std::min(matmul_block_height, a.rows), depth_)),
      right_bytes_(tiles.bytes_for(depth_, width_)) {}

Allocation TiledMatmul::pack(const Matrix& b) const {
  Allocation memory(tiles_.bytes_for(b.rows, b.columns));
  const int64_t width = tiles_.panel_width();
  for_each_task(threads_, ceil_div(b.columns, width), [&](int64_t panel, int) {
    tiles_.pack(b.column_block(panel * width, width),
                memory.data() + (panel * tiles_.panel_bytes(b.rows)));
  });
  return memory;
}

void TiledMatmul::run(const Matrix& a, const Matrix& b, const Matrix& c, std::byte* scratch,
                      const Allocation* packed_b) const {
  const int64_t column_blocks = ceil_div(c.columns, width_);
  const int64_t band_height = ceil_div(ceil_div(c.rows, matmul_block_height), bands_);

  struct Packed {
    const std::byte* source = nullptr;
    Panels panels;
  };
  SmallVector<Packed, 8> packed(threads_);

  for (int64_t k = 0; k < a.columns; k += depth_) {
    for_each_task(threads_, bands_ * column_blocks * band_height, [&](int64_t task, int thread) {
      const int64_t band = task / band_height / column_blocks;
      const int64_t row = ((band * band_height) + (task % band_height)) * matmul_block_height;
      const int64_t column = task / band_height % column_blocks * width_;
      if (row >= c.rows) return;
      std::byte* const memory = scratch + ((left_bytes_ + right_bytes_) * thread);

      const Matrix right = b.row_block(k, depth_).column_block(column, width_);
      if (packed_b != nullptr) {
        const int64_t panel_bytes = tiles_.panel_bytes(b.rows);
        packed[thread].panels = {packed_b->data() + (column / tiles_.panel_width() * panel_bytes) +
                                     (k * tiles_.panel_width() * tiles_.item_bytes()),
                                 panel_bytes};
      } else if (packed[thread].source != right.data) {
        packed[thread] = {right.data, tiles_.pack(right, memory + left_bytes_)};
      }
      Matrix left = a.row_block(row, matmul_block_height).column_block(k, depth_);
      // Tiles read any strides, but those of a large transpose would compete for a cache's sets.
      if (left.column_stride != tiles_.item_bytes() &&
          left.columns * left.column_stride > first_level_bytes)
        left = tiles_.copy(left, memory);
      tiles_.multiply(left, packed[thread].panels,
                      c.row_block(row, matmul_block_height).column_block(column, width_),
                      k > 0 ? Accumulate::Yes : Accumulate::No);
    });
  }
}

}  // namespace taper::detail::cpu
