// The weight from the input and the output. The sum over all patches is taken at each point.

#include <atomic>

#include "taper/backends/cpu/convolution/winograd.h"
#include "taper/backends/cpu/filter_sums.h"

namespace taper::detail::cpu {

/// A *part* of the weight is a block of channels by a panel of filters.
class Winograd::Weighing {
 public:
  Weighing(const Winograd& method, const Dims& before, const RawTensor& input,
           const RawTensor& weight, const RawTensor& output, int threads)
      : method_(method),
        tiles_(method.tiles_),
        threads_(threads),
        patching_(output.type.sizes, method.patch_side_),
        rounds_(patching_, weight.type.sizes, threads),
        input_(tiles_, patching_, input, before),
        output_(tiles_, patching_, output),
        filters_(weight),
        width_(tiles_.panel_width()),
        height_(piece_length(input_.channels(), most_block_channels, tile_rows)),
        panels_(ceil_div(output_.channels(), width_)),
        parts_(ceil_div(input_.channels(), height_) * panels_),
        patches_(rounds_.most_strips * patching_.strip_length),
        part_(panel_planes(height_)) {}

  bool run(WinogradReview& review) const {
    const Planes lefts(patching_, tiles_.row_major(patches_, input_.channels(), nullptr));
    const Planes rights = panel_planes(panels_ * patches_);
    const ThreadScratch planes(lefts.bytes() + rights.bytes(), rounds_.teams);
    const ThreadScratch scratch(
        std::max<size_t>({input_.bytes_for(rounds_.most_strips),
                          output_.bytes_for(rounds_.most_strips),
                          static_cast<size_t>((taps + 1) * height_ * width_ * item)}),
        threads_);
    // After a single round a part is complete, and need not leave the cache.
    const bool is_single = rounds_.count == 1;
    const int64_t team_bytes = parts_ * part_.bytes();
    const ThreadScratch sums(is_single ? part_.bytes() : team_bytes,
                             is_single ? threads_ : rounds_.teams);
    std::atomic<bool> is_sound = true;
    // Which rounds a team sums must not depend on timing.
    for_each_task(rounds_.teams, rounds_.teams, [&](int64_t number, int) {
      const auto team = static_cast<int>(number);
      const int64_t first = rounds_.count * team / rounds_.teams;
      for (int64_t i = first; i < rounds_.count * (team + 1) / rounds_.teams; ++i) {
        const Round round{rounds_[i], lefts.in(planes.of(team)),
                          rights.in(planes.of(team) + lefts.bytes())};
        patching_.for_each_band(round.strips, rounds_.team_size,
                                [&](const StripRange& band, int64_t patch, int thread) {
                                  read(round, band, patch, scratch.of(team + thread));
                                });
        for_each_task(rounds_.team_size, parts_, [&](int64_t part, int thread) {
          std::byte* const memory =
              is_single ? sums.of(thread) : sums.of(team) + (part * part_.bytes());
          multiply(round, part, memory, i > first ? Accumulate::Yes : Accumulate::No);
          if (is_single && !deliver(part, memory, scratch.of(thread), review)) is_sound = false;
        });
      }
    });
    if (is_single) return is_sound;
    for_each_task(threads_, parts_, [&](int64_t part, int thread) {
      const auto sums_of = [&](int team) { return sums.of(team) + (part * part_.bytes()); };
      for (int team = 1; team < rounds_.teams; ++team) {
        add_to(DType::Float32, sums_of(0), sums_of(team), part_.bytes());
      }
      if (!deliver(part, sums_of(0), scratch.of(thread), review)) is_sound = false;
    });
    return is_sound;
  }

 private:
  static constexpr int64_t most_block_channels = 96;

  struct Round {
    StripRange strips;
    Planes lefts;
    Planes rights;  // Each holds one panel after the other.
  };

  Planes panel_planes(int64_t rows) const { return Planes::of_panel(patching_, tiles_, rows); }

  int64_t first_channel_of(int64_t part) const { return part / panels_ * height_; }
  int64_t first_filter_of(int64_t part) const { return part % panels_ * width_; }

  /// The channels by filters that `memory` holds for a point.
  Matrix sums_in(std::byte* memory, int64_t part, int64_t point) const {
    return part_.in(memory)[point]
        .row_block(0, input_.channels() - first_channel_of(part))
        .column_block(0, output_.channels() - first_filter_of(part));
  }

  void read(const Round& round, const StripRange& band, int64_t patch, std::byte* copy) const {
    const int64_t length = patching_.strip_length;
    input_.read(band, copy);
    method_.to_left().run(input_.squares_in(copy), round.lefts.squares(patch, length),
                          {band.count(), length, input_.channels()});
    output_.read(band, copy);
    for (int64_t panel = 0; panel < panels_; ++panel) {
      const int64_t first = panel * width_;
      method_.to_right().run(output_.squares_in(copy + (first * item)),
                             round.rights.squares((panel * patches_) + patch, length),
                             {band.count(), length, std::min(width_, output_.channels() - first)});
    }
  }

  void multiply(const Round& round, int64_t part, std::byte* memory, Accumulate accumulate) const {
    const int64_t patches = round.strips.count() * patching_.strip_length;
    for (int64_t point = 0; point < patching_.planes(); ++point) {
      const Matrix left = round.lefts[point].row_block(0, patches).transposed();
      tiles_.multiply(left.row_block(first_channel_of(part), height_),
                      {round.rights[point].row_block(part % panels_ * patches_, 1).data},
                      sums_in(memory, part, point), accumulate);
    }
  }

  /// `scratch` holds the taps, and then the doubts.
  bool deliver(int64_t part, std::byte* memory, std::byte* scratch, WinogradReview& review) const {
    const int64_t row_bytes = width_ * item;
    const Matrix sums = sums_in(memory, part, 0);
    const Matrix first_tap{scratch, sums.rows, sums.columns, taps * row_bytes, item};
    const auto settle = [&](const SquareTransform::Doubt& doubt) {
      return review.settle(
          {first_filter_of(part) + doubt.in_run, first_channel_of(part) + (doubt.column / 3),
           doubt.row, doubt.column % 3},
          doubt.uncancelled, doubt.value);
    };
    if (!method_.to_result().run(
            part_.in(memory).squares(0),
            {scratch, 3 * row_bytes, row_bytes, 0, first_tap.row_stride},
            {1, sums.rows, sums.columns},
            {3, 3 * sums.rows, scratch + (sums.rows * first_tap.row_stride), std::cref(settle)})) {
      return false;
    }
    store_filters(tiles_, first_tap, filters_, first_filter_of(part), first_channel_of(part));
    return true;
  }

  const Winograd& method_;
  const Tiles& tiles_;
  int threads_;
  Patching patching_;
  Rounds rounds_;
  PatchedImages input_;
  PatchedImages output_;
  Images filters_;  // Whose pixels are the taps.
  int64_t width_;   // Of a panel.
  int64_t height_;  // Of a block of channels.
  int64_t panels_;
  int64_t parts_;
  int64_t patches_;  // In the largest round.
  Planes part_;
};

bool Winograd::weight_grad(const Dims& before, const RawTensor& input, const RawTensor& weight,
                           const RawTensor& output, int threads, WinogradReview& review) const {
  return Weighing(*this, before, input, weight, output, threads).run(review);
}

}  // namespace taper::detail::cpu
