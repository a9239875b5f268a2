// The output from the input, or the reverse, which is the same with the filters turned around.

#include <atomic>

#include "taper/backends/cpu/convolution/winograd.h"

namespace taper::detail::cpu {

class Winograd::Spreading {
 public:
  Spreading(const Winograd& method, const Dims& before, const RawTensor& source,
            const RawTensor& weight, const RawTensor& target, int threads)
      : method_(method),
        tiles_(method.tiles_),
        is_forward_(method.result_ == ConvolutionPart::Output),
        threads_(threads),
        patching_(target.type.sizes, method.patch_side_),
        rounds_(patching_, weight.type.sizes, threads),
        source_(tiles_, patching_, source, before),
        target_(tiles_, patching_, target),
        height_(target.type.sizes[2].value()),
        length_(target.type.sizes[3].value()),
        weight_(weight),
        filters_(weight),
        width_(tiles_.panel_width()),
        depth_(source_.channels()),
        block_depth_(piece_length(depth_, most_block_depth, tiles_.lanes())),
        panels_(ceil_div(target_.channels(), width_)) {}

  bool run(WinogradReview& review) const {
    // Filters that only one round uses need not leave the cache.
    std::shared_ptr<const Allocation> filters;
    if (weight_.packed_forms != nullptr || rounds_.count > 1 || panels_ < threads_) {
      filters = packed_form(
          weight_, is_forward_ ? PackedFor::WinogradOutput : PackedFor::WinogradInput,
          [&] { return transform_filters(); }, patching_.side);
    }
    const int64_t patches = rounds_.most_strips * patching_.strip_length;
    const Planes lefts(patching_, tiles_.row_major(patches, depth_, nullptr));
    const Planes sums(patching_, tiles_.row_major(patches, target_.channels(), nullptr));
    const ThreadScratch planes(lefts.bytes() + sums.bytes(), rounds_.teams);
    const ThreadScratch copies(
        std::max(source_.bytes_for(rounds_.most_strips), target_.bytes_for(rounds_.most_strips)),
        threads_);
    const ThreadScratch doubts(patches * target_.channels() * item, threads_);
    std::atomic<bool> is_sound = true;
    for_each_task(rounds_.teams, rounds_.count, [&](int64_t number, int team) {
      if (!is_sound) return;
      const Round round{rounds_[number], lefts.in(planes.of(team)),
                        sums.in(planes.of(team) + lefts.bytes())};
      const auto for_each_band = [&](const auto& visit) {
        patching_.for_each_band(round.strips, rounds_.team_size,
                                [&](const StripRange& band, int64_t patch, int thread) {
                                  visit(band, patch, team + thread);
                                });
      };
      const int64_t length = patching_.strip_length;
      for_each_band([&](const StripRange& band, int64_t patch, int thread) {
        std::byte* const copy = copies.of(thread);
        source_.read(band, copy);
        method_.to_left().run(source_.squares_in(copy), round.lefts.squares(patch, length),
                              {band.count(), length, depth_});
      });
      filters ? multiply(round, *filters) : pass_filters(round);
      for_each_band([&](const StripRange& band, int64_t patch, int thread) {
        if (!deliver(band, round.sums.squares(patch, length), copies.of(thread), doubts.of(thread),
                     review)) {
          is_sound = false;
        }
      });
    });
    return is_sound;
  }

 private:
  // The points of so many rows of a panel fit a second-level cache.
  static constexpr int64_t most_block_depth = 128;

  struct Round {
    StripRange strips;
    Planes lefts;
    Planes sums;
  };

  bool deliver(const StripRange& band, const Squares& sums, std::byte* copy, std::byte* doubts,
               WinogradReview& review) const {
    const int64_t image = band.first / patching_.image_strips;
    const int64_t top = band.first % patching_.image_strips * patching_.side;
    const auto settle = [&](const SquareTransform::Doubt& doubt) {
      return review.settle({image, doubt.in_run, top + doubt.row, doubt.column}, doubt.uncancelled,
                           doubt.value);
    };
    if (!method_.to_result().run(sums, target_.squares_in(copy),
                                 {band.count(), patching_.strip_length, target_.channels()},
                                 {height_ - top, length_, doubts, std::cref(settle)})) {
      return false;
    }
    target_.write(band, copy);
    return true;
  }

  Planes panel_planes(int64_t rows) const { return Planes::of_panel(patching_, tiles_, rows); }

  size_t block_bytes() const { return taps * tiles_.panel_bytes(block_depth_); }

  Matrix sums_of(const Round& round, int64_t point, int64_t panel) const {
    return round.sums[point]
        .row_block(0, round.strips.count() * patching_.strip_length)
        .column_block(panel * width_, width_);
  }

  /// Copies the taps of a block of a panel's rows to `memory`, with the target's channels last.
  Squares gather_block(int64_t panel, int64_t first, int64_t rows, std::byte* memory) const {
    const int64_t row_bytes = width_ * item;
    const Matrix corner = filters_.first;
    const Matrix all{corner.data, filters_.count, corner.columns, filters_.stride,
                     corner.column_stride};
    // For the first tap.
    Matrix block = (is_forward_ ? all.transposed() : all)
                       .row_block(first, rows)
                       .column_block(panel * width_, width_);
    Squares squares{memory, 3 * row_bytes, row_bytes, 0, taps * row_bytes};
    if (corner.column_stride == item) {
      const int64_t tap_bytes = tiles_.panel_bytes(block_depth_);
      for (int64_t tap = 0; tap < taps; ++tap, block.data += corner.row_stride) {
        tiles_.pack(block, memory + (tap * tap_bytes));
      }
      squares = {memory, 3 * tap_bytes, tap_bytes, 0, row_bytes};
    } else if (is_forward_) {
      tiles_.pack({block.data, rows * taps, block.columns, item, block.column_stride}, memory);
    } else {
      for (int64_t row = 0; row < rows; ++row) {
        tiles_.copy_exactly(
            {block.row_block(row, 1).data, taps, block.columns, item, block.column_stride},
            {memory + (row * taps * row_bytes), taps, block.columns, row_bytes, item});
      }
    }
    if (is_forward_) return squares;
    return {squares.data + (2 * (squares.row_stride + squares.column_stride)), -squares.row_stride,
            -squares.column_stride, 0, squares.grid_column_stride};
  }

  void transform_block(int64_t panel, int64_t first, const Squares& target,
                       std::byte* scratch) const {
    const int64_t rows = std::min(block_depth_, depth_ - first);
    const int64_t columns = std::min(width_, target_.channels() - (panel * width_));
    method_.to_right().run(gather_block(panel, first, rows, scratch), target, {1, rows, columns});
  }

  /// Each plane holds one panel after the other.
  Allocation transform_filters() const {
    const Planes planes = panel_planes(panels_ * depth_);
    Allocation memory(planes.bytes());
    const ThreadScratch scratch(block_bytes(), threads_);
    const int64_t blocks = ceil_div(depth_, block_depth_);
    for_each_task(threads_, panels_ * blocks, [&](int64_t task, int thread) {
      const int64_t panel = task / blocks;
      const int64_t first = task % blocks * block_depth_;
      transform_block(panel, first, planes.in(memory.data()).squares((panel * depth_) + first),
                      scratch.of(thread));
    });
    return memory;
  }

  void multiply(const Round& round, const Allocation& filters) const {
    const Planes rights = panel_planes(panels_ * depth_).in(filters.data());
    for_each_task(rounds_.team_size, patching_.planes() * panels_, [&](int64_t task, int) {
      const int64_t point = task / panels_;
      const int64_t panel = task % panels_;
      multiply_blocks(round, point, panel, 0, rights[point].row_block(panel * depth_, depth_));
    });
  }

  /// Does the same, but transforms each block of the filters just before its use.
  void pass_filters(const Round& round) const {
    const Planes block = panel_planes(block_depth_);
    const ThreadScratch scratch(block.bytes() + block_bytes(), threads_);
    for_each_task(threads_, panels_, [&](int64_t panel, int thread) {
      const Planes rights = block.in(scratch.of(thread));
      for (int64_t k = 0; k < depth_; k += block_depth_) {
        transform_block(panel, k, rights.squares(0), scratch.of(thread) + block.bytes());
        for (int64_t point = 0; point < patching_.planes(); ++point) {
          multiply_blocks(round, point, panel, k, rights[point]);
        }
      }
    });
  }

  /// `right` holds a panel's rows from `first` on. Sums round alike, whichever caller forms them.
  void multiply_blocks(const Round& round, int64_t point, int64_t panel, int64_t first,
                       const Matrix& right) const {
    for (int64_t k = first; k < first + right.rows; k += block_depth_) {
      tiles_.multiply(round.lefts[point].column_block(k, block_depth_),
                      {right.row_block(k - first, 1).data}, sums_of(round, point, panel),
                      k > 0 ? Accumulate::Yes : Accumulate::No);
    }
  }

  const Winograd& method_;
  const Tiles& tiles_;
  bool is_forward_;
  int threads_;
  Patching patching_;
  Rounds rounds_;
  PatchedImages source_;
  PatchedImages target_;
  int64_t height_;  // Of a target image.
  int64_t length_;
  const RawTensor& weight_;
  Images filters_;  // Whose pixels are the taps.
  int64_t width_;   // Of a panel.
  int64_t depth_;
  int64_t block_depth_;
  int64_t panels_;
};

bool Winograd::forward_or_input_grad(const Dims& before, const RawTensor& source,
                                     const RawTensor& weight, const RawTensor& target, int threads,
                                     WinogradReview& review) const {
  return Spreading(*this, before, source, weight, target, threads).run(review);
}

}  // namespace taper::detail::cpu
