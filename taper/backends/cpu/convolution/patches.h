#pragma once

// How Winograd's method tiles images. A *patch* is a square tile of outputs. It is computed from a
// larger square of inputs, which the transform turns into as many *points*. A *strip* is a row of
// patches, numbered through the whole batch.

#include "taper/backends/cpu/convolution/indirection_table.h"
#include "taper/backends/cpu/convolution/square_transform.h"
#include "taper/backends/cpu/matmul/tiles.h"
#include "taper/backends/cpu/parallel.h"

namespace taper::detail::cpu {

/// The strips from `first` up to `end`.
struct StripRange {
  int64_t first = 0;
  int64_t end = 0;

  int64_t count() const { return end - first; }
  /// One of so many nearly equal parts.
  StripRange part(int64_t number, int64_t parts) const {
    return {first + (count() * number / parts), first + (count() * (number + 1) / parts)};
  }
};

struct Patching {
  /// `sizes` are those of the batch that is cut.
  Patching(const Shape& sizes, int64_t patch_side)
      : side(patch_side),
        strip_length(ceil_div(sizes[3].value(), side)),
        image_strips(ceil_div(sizes[2].value(), side)),
        strips(sizes[0].value() * image_strips) {}

  int64_t point_side() const { return side + 2; }
  int64_t points() const { return point_side() * point_side(); }
  /// One for each point, and one for the bounds.
  int64_t planes() const { return points() + 1; }
  int64_t patches() const { return strips * strip_length; }

  /// Calls `visit(band, patch, thread)` for parts of `range` that each lie in one image. `patch` is
  /// the number of a band's first, counted within the range.
  template <class Visit>
  void for_each_band(const StripRange& range, int threads, const Visit& visit) const {
    const int64_t parts = threads == 1 ? 1 : std::min<int64_t>(2L * threads, range.count());
    for_each_task(threads, parts, [&](int64_t number, int thread) {
      for (StripRange rest = range.part(number, parts); rest.count() > 0;) {
        const StripRange band{rest.first,
                              std::min(rest.end, round_up(rest.first + 1, image_strips))};
        visit(band, (band.first - range.first) * strip_length, thread);
        rest.first = band.end;
      }
    });
  }

  int64_t side;
  int64_t strip_length;
  int64_t image_strips;
  int64_t strips;
};

/// A batch of float32 images, which passes through padded copies with their channels last.
class PatchedImages {
 public:
  /// The images whose squares are the patches.
  PatchedImages(const Tiles& tiles, const Patching& patching, const RawTensor& tensor);
  /// The images whose squares reach two pixels further, with so much padding above and to the left.
  PatchedImages(const Tiles& tiles, const Patching& patching, const RawTensor& tensor,
                const Dims& before);

  int64_t channels() const { return images_.first.columns; }
  /// What the copy of a band of at most so many strips takes.
  size_t bytes_for(int64_t strips) const;
  /// The squares of such a copy.
  Squares squares_in(std::byte* copy) const;

  void read(const StripRange& band, std::byte* copy) const;
  /// Overwrites the copy. The squares must be the patches.
  void write(const StripRange& band, std::byte* copy) const;

 private:
  int64_t line_count(int64_t strips) const { return (strips * patching_.side) + overlap_; }
  int64_t padded_width() const { return (patching_.strip_length * patching_.side) + overlap_; }
  /// The line of its image at which a band's copy starts. Padding makes it negative.
  int64_t top_of(const StripRange& band) const;
  /// The pixels that a band's copy holds.
  Matrix pixels_of(const StripRange& band) const;

  const Tiles& tiles_;
  Patching patching_;
  Images images_;
  int64_t width_;
  int64_t pixel_bytes_;  // In a copy.
  int64_t overlap_ = 0;
  Dims before_ = {0, 0};
};

/// A matrix for each point and then one for the bounds, in memory that it does not own.
class Planes {
 public:
  Planes(const Patching& patching, const Matrix& first)
      : first_(first),
        side_(patching.point_side()),
        // Odd, so that the points of a patch do not compete for the same sets of a cache.
        stride_((first.rows | 1) * first.row_stride) {}

  /// Each matrix is so many rows of a panel.
  static Planes of_panel(const Patching& patching, const Tiles& tiles, int64_t rows) {
    const int64_t width = tiles.panel_width();
    return {patching, {nullptr, rows, width, width * tiles.item_bytes(), tiles.item_bytes()}};
  }

  size_t bytes() const { return ((side_ * side_) + 1) * stride_; }

  Planes in(std::byte* memory) const {
    Planes moved = *this;
    moved.first_.data = memory;
    return moved;
  }

  Matrix operator[](int64_t point) const {
    Matrix plane = first_;
    plane.data += point * stride_;
    return plane;
  }

  /// A square for each row from `first` on, in a grid that is `grid_columns` wide.
  Squares squares(int64_t first, int64_t grid_columns = 0) const {
    return {first_.row_block(first, 1).data, side_ * stride_, stride_,
            grid_columns * first_.row_stride, first_.row_stride};
  }

 private:
  Matrix first_;
  int64_t side_;
  int64_t stride_;
};

}  // namespace taper::detail::cpu
