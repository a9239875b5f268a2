#include "taper/backends/cpu/convolution/tiled_convolution.h"

#include <cstring>

#include "taper/backends/cpu/convolution/indirection_table.h"
#include "taper/backends/cpu/filter_sums.h"
#include "taper/backends/cpu/parallel.h"
#include "taper/core/base/fail.h"

namespace taper::detail::cpu {
namespace {

// These keep what a task works on within a second-level cache.
constexpr int64_t most_block_pixels = 192;
constexpr int64_t most_block_channels = 256;
constexpr int64_t most_gradient_channels = 96;
constexpr int64_t most_passing_pixels = 256;
constexpr int64_t most_passing_rows = 1152;  // Of filters, for all taps.

/// Calls `visit(part, done)` for each part of a run of pixels that lies within one image.
template <class Visit>
void for_each_image(const Images& images, int64_t first, int64_t count, const Visit& visit) {
  const int64_t area = images.first.rows;
  for (int64_t done = 0; done < count;) {
    const Matrix part =
        images[(first + done) / area].row_block((first + done) % area, count - done);
    visit(part, done);
    done += part.rows;
  }
}

void prefetch_run(const std::byte* start, int64_t bytes) {
  for (int64_t i = 0; i < bytes; i += cache_line) __builtin_prefetch(start + i, 0, 2);
}

/// The channels of each group, cut into panels.
struct Panelling {
  Panelling(int64_t all_channels, int64_t groups, const Tiles& tiles)
      : channels(all_channels / groups),
        width(tiles.panel_width()),
        per_group(ceil_div(channels, width)),
        count(groups * per_group) {}

  int64_t group_of(int64_t panel) const { return panel / per_group; }
  int64_t first_of(int64_t panel) const {
    return (group_of(panel) * channels) + (panel % per_group * width);
  }
  int64_t width_of(int64_t panel) const {
    return std::min(width, channels - (panel % per_group * width));
  }

  int64_t channels;  // In one group.
  int64_t width;
  int64_t per_group;
  int64_t count;
};

class TiledConvolution {
 public:
  TiledConvolution(const Tiles& tiles, const IndirectGemm& gemm, const ConvolutionSpec& convolution,
                   IndirectionTable::Anchors anchors, const RawTensor& input,
                   const RawTensor& weight, const RawTensor& output, int threads)
      : tiles_(tiles),
        gemm_(gemm),
        item_(tiles_.item_bytes()),
        row_bytes_(tiles_.panel_width() * item_),
        table_(convolution.sliding, anchors, input.type.sizes, weight.type.sizes,
               output.type.sizes),
        groups_(convolution.groups),
        threads_(threads),
        input_(input),
        filters_(weight),
        output_(output),
        weight_(weight) {}

  /// Computes the side of the anchors from that of their partners.
  void forward_or_input_grad(IndirectionTable::Anchors anchors) const {
    const bool is_forward = anchors == IndirectionTable::Anchors::Output;
    const Images& target = is_forward ? output_ : input_;
    Allocation copy;
    const Images source = with_channels_last(is_forward ? input_ : output_, copy);
    const int64_t depth = source.first.columns / groups_;
    const int64_t block_depth = piece_length(depth, most_block_channels, 1);
    const Panelling panels(target.first.columns, groups_, tiles_);
    if (is_forward && weight_.packed_forms == nullptr && target.pixels() <= most_passing_pixels)
      return pass_filters(source, panels);
    const int64_t tap_bytes = round_up(depth, tiles_.lanes()) * row_bytes_;
    const auto packed = packed_form(
        weight_, is_forward ? PackedFor::ConvolutionOutput : PackedFor::ConvolutionInput,
        [&] { return pack_filters(is_forward, panels, tap_bytes); }, groups_);

    const int64_t most_pixels =
        std::min(most_block_pixels, ceil_div(target.pixels() * panels.count, threads_));
    const int64_t height = piece_length(target.pixels(), most_pixels, tile_rows);
    const int64_t blocks = ceil_div(target.pixels(), height);
    // Each thread should read only its share of whichever is larger.
    const bool has_larger_filters = table_.count() * panels.channels > source.pixels();
    const ThreadScratch scratch(height * row_bytes_, threads_);
    for_each_task(threads_, blocks * panels.count, [&](int64_t task, int thread) {
      const int64_t panel = has_larger_filters ? task / blocks : task % panels.count;
      const int64_t first = (has_larger_filters ? task % blocks : task / panels.count) * height;
      const Matrix sums{scratch.of(thread), std::min(height, target.pixels() - first),
                        panels.width_of(panel), row_bytes_, item_};
      std::memset(sums.data, 0, sums.rows * row_bytes_);
      const Matrix channels = source.first.column_block(panels.group_of(panel) * depth, depth);
      std::vector<OffsetPair> offsets;
      for (int64_t tap = 0; tap < table_.count(); ++tap) {
        table_.list_offsets(tap, {first, sums.rows, row_bytes_}, source, offsets);
        std::byte* const filter = packed->data() + (((panel * table_.count()) + tap) * tap_bytes);
        for (int64_t k = 0; k < depth; k += block_depth) {
          gemm_.add(channels.column_block(k, block_depth), filter + (k * row_bytes_), sums,
                    offsets);
        }
      }
      store_pixels(sums, target, first, panels.first_of(panel));
    });
  }

  /// Computes the weight. A task sums over a share of the pixels, for some channels and a panel.
  void weight_grad() const {
    const Panelling panels(output_.first.columns, groups_, tiles_);
    const int64_t pixels = output_.pixels();
    const Allocation packed = pack_output(panels);
    const int64_t channels = filters_.first.columns;
    const int64_t height = piece_length(channels, most_gradient_channels, tile_rows);
    const int64_t blocks = ceil_div(channels, height);
    const int64_t parts = blocks * panels.count;
    const int64_t runs = ceil_div(pixels, most_block_pixels);
    const int64_t shares = threads_ == 1 ? 1 : std::min(ceil_div(4L * threads_, parts), runs);
    const int64_t channel_bytes = table_.count() * row_bytes_;
    const int64_t part_bytes = height * channel_bytes;

    const auto sums_in = [&](std::byte* memory, int64_t part) {
      const int64_t rows = std::min(height, channels - (part % blocks * height));
      return Matrix{memory, rows, panels.width_of(part / blocks), channel_bytes, item_};
    };
    const auto sum_share = [&](int64_t part, int64_t share, std::byte* memory) {
      const int64_t panel = part / blocks;
      const Matrix left = input_.first.transposed().row_block(
          (panels.group_of(panel) * channels) + (part % blocks * height), height);
      std::memset(memory, 0, part_bytes);
      std::vector<OffsetPair> offsets;
      for (int64_t run = runs * share / shares; run < runs * (share + 1) / shares; ++run) {
        const int64_t first = pixels * run / runs;
        for (int64_t tap = 0; tap < table_.count(); ++tap) {
          table_.list_offsets(tap, {first, (pixels * (run + 1) / runs) - first, row_bytes_}, input_,
                              offsets);
          gemm_.add(left, packed.data() + (((panel * pixels) + first) * row_bytes_),
                    sums_in(memory + (tap * row_bytes_), part), offsets);
        }
      }
    };
    const auto deliver = [&](int64_t part, std::byte* memory) {
      store_filters(tiles_, sums_in(memory, part), filters_, panels.first_of(part / blocks),
                    part % blocks * height);
    };

    if (shares == 1) {
      const ThreadScratch scratch(part_bytes, threads_);
      return for_each_task(threads_, parts, [&](int64_t part, int thread) {
        sum_share(part, 0, scratch.of(thread));
        deliver(part, scratch.of(thread));
      });
    }
    const Allocation partial(shares * parts * part_bytes);
    for_each_task(threads_, shares * parts, [&](int64_t task, int) {
      sum_share(task % parts, task / parts, partial.data() + (task * part_bytes));
    });
    for_each_task(threads_, parts, [&](int64_t part, int) {
      std::byte* const sums = partial.data() + (part * part_bytes);
      for (int64_t share = 1; share < shares; ++share) {
        add_to(weight_.type.dtype, sums, sums + (share * parts * part_bytes), part_bytes);
      }
      deliver(part, sums);
    });
  }

 private:
  /// The output, where it has so few pixels that packing all filters first would double their trips
  /// through memory. Each task packs a block at a time, and uses it while it is in the cache.
  void pass_filters(const Images& source, const Panelling& panels) const {
    const int64_t depth = filters_.first.columns;
    const int64_t lanes = tiles_.lanes();
    const int64_t block_depth =
        piece_length(depth, std::max(most_passing_rows / table_.count(), lanes), lanes);
    const int64_t tap_bytes = block_depth * row_bytes_;
    const int64_t height = ceil_div(output_.pixels(), ceil_div(threads_, panels.count));
    const int64_t blocks = ceil_div(output_.pixels(), height);
    const ThreadScratch all_sums(height * row_bytes_, threads_);
    const ThreadScratch packed(table_.count() * tap_bytes, threads_);
    const ThreadScratch turned(lanes * table_.count() * block_depth * item_, threads_);
    for_each_task(threads_, blocks * panels.count, [&](int64_t task, int thread) {
      const int64_t panel = task / blocks;
      const int64_t first = task % blocks * height;
      const Matrix sums{all_sums.of(thread), std::min(height, output_.pixels() - first),
                        panels.width_of(panel), row_bytes_, item_};
      std::memset(sums.data, 0, sums.rows * row_bytes_);
      const Matrix channels = source.first.column_block(panels.group_of(panel) * depth, depth);
      std::vector<std::vector<OffsetPair>> offsets(table_.count());
      for (int64_t tap = 0; tap < table_.count(); ++tap)
        table_.list_offsets(tap, {first, sums.rows, row_bytes_}, source, offsets[tap]);
      for (int64_t k = 0; k < depth; k += block_depth) {
        for (int64_t column = 0; column < sums.columns; column += lanes) {
          const FilterPiece piece{panels.first_of(panel) + column,
                                  std::min(lanes, sums.columns - column), k, block_depth};
          pack_piece(piece, /*is_forward=*/true, {packed.of(thread) + (column * item_)}, tap_bytes,
                     turned.of(thread));
        }
        for (int64_t tap = 0; tap < table_.count(); ++tap) {
          gemm_.add(channels.column_block(k, block_depth), packed.of(thread) + (tap * tap_bytes),
                    sums, offsets[tap]);
        }
      }
      store_pixels(sums, output_, first, panels.first_of(panel));
    });
  }

  void store_pixels(const Matrix& sums, const Images& target, int64_t first_pixel,
                    int64_t first_channel) const {
    for_each_image(target, first_pixel, sums.rows, [&](const Matrix& part, int64_t done) {
      tiles_.copy_exactly(sums.row_block(done, part.rows),
                          part.column_block(first_channel, sums.columns));
    });
  }

  /// Calls `visit(part, position)` in parallel, for parts of images that cover the batch.
  template <class Visit>
  void for_each_block(const Images& images, const Visit& visit) const {
    const int64_t height = piece_length(images.pixels(), most_block_pixels, tiles_.lanes());
    for_each_task(threads_, ceil_div(images.pixels(), height), [&](int64_t block, int) {
      const int64_t first = block * height;
      for_each_image(images, first, std::min(height, images.pixels() - first),
                     [&](const Matrix& part, int64_t done) { visit(part, first + done); });
    });
  }

  Images with_channels_last(const Images& images, Allocation& memory) const {
    if (images.first.column_stride == item_) return images;
    Matrix all = tiles_.row_major(images.pixels(), images.first.columns, nullptr);
    memory = Allocation(all.rows * all.row_stride);
    all.data = memory.data();
    for_each_block(images, [&](const Matrix& part, int64_t position) {
      tiles_.copy_exactly(part, all.row_block(position, part.rows));
    });
    Images copy = images;
    copy.first = all.row_block(0, images.first.rows);
    copy.stride = images.first.rows * all.row_stride;
    return copy;
  }

  /// Each panel has a row for each pixel.
  Allocation pack_output(const Panelling& panels) const {
    Allocation packed(panels.count * output_.pixels() * row_bytes_);
    for_each_block(output_, [&](const Matrix& part, int64_t position) {
      for (int64_t panel = 0; panel < panels.count; ++panel) {
        std::byte* const rows =
            packed.data() + (((panel * output_.pixels()) + position) * row_bytes_);
        const int64_t width = panels.width_of(panel);
        tiles_.copy_exactly(part.column_block(panels.first_of(panel), width),
                            {rows, part.rows, width, row_bytes_, item_});
      }
    });
    return packed;
  }

  /// At most a vector of filters, and at most so many of their channels.
  struct FilterPiece {
    int64_t first_filter = 0;
    int64_t filters = 0;
    int64_t first_channel = 0;
    int64_t channels = 0;
  };

  /// `target` is for the first tap. `scratch` holds the piece, unless its channels are last.
  void pack_piece(const FilterPiece& piece, bool is_forward, Panels target, int64_t tap_bytes,
                  std::byte* scratch) const {
    const auto taps_by_channels = [&](int64_t i) {
      return filters_[piece.first_filter + i].column_block(piece.first_channel, piece.channels);
    };
    Matrix first = taps_by_channels(0);
    int64_t filter_stride = filters_.stride;
    if (first.column_stride != item_) {
      first = {scratch, first.rows, first.columns, first.columns * item_, item_};
      filter_stride = first.rows * first.row_stride;
      for (int64_t i = 0; i < piece.filters; ++i) {
        Matrix turned = first;
        turned.data += i * filter_stride;
        // The runs are too short for the CPU's own prefetcher.
        if (i + 1 < piece.filters) prefetch_run(taps_by_channels(i + 1).data, filter_stride);
        tiles_.copy_exactly(taps_by_channels(i), turned);
      }
    }
    for (int64_t tap = 0; tap < first.rows; ++tap, target.data += tap_bytes) {
      const Matrix at_tap{first.row_block(tap, 1).data, piece.filters, first.columns, filter_stride,
                          item_};
      tiles_.pack(is_forward ? at_tap.transposed() : at_tap, target);
    }
  }

  /// Each panel has a block for each tap, whose rows are the channels of the source.
  Allocation pack_filters(bool is_forward, const Panelling& panels, int64_t tap_bytes) const {
    const int64_t filters = filters_.count / groups_;
    const int64_t lanes = tiles_.lanes();
    const int64_t pieces = ceil_div(filters, lanes);
    const int64_t panel_bytes = table_.count() * tap_bytes;
    const bool has_channels_last = filters_.first.column_stride == item_;
    Allocation packed(panels.count * panel_bytes);
    const ThreadScratch scratch(has_channels_last ? 0 : lanes * filters_.stride, threads_);
    for_each_task(threads_, groups_ * pieces, [&](int64_t task, int thread) {
      const int64_t first = task % pieces * lanes;
      std::byte* place = packed.data() + (task / pieces * panels.per_group * panel_bytes);
      place += is_forward ? (first / panels.width * panel_bytes) + (first % panels.width * item_)
                          : first * row_bytes_;
      const FilterPiece piece{(task / pieces * filters) + first, std::min(lanes, filters - first),
                              0, filters_.first.columns};
      pack_piece(piece, is_forward, {place, panel_bytes}, tap_bytes, scratch.of(thread));
    });
    return packed;
  }

  const Tiles& tiles_;
  const IndirectGemm& gemm_;
  int64_t item_;
  int64_t row_bytes_;  // Of a panel.
  IndirectionTable table_;
  int64_t groups_;
  int threads_;
  Images input_;
  Images filters_;  // Whose pixels are the taps.
  Images output_;
  const RawTensor& weight_;
};

}  // namespace

void convolve_on_tiles(const Tiles& tiles, const IndirectGemm& gemm, ConvolutionPart result,
                       const ConvolutionSpec& convolution, const RawTensor& input,
                       const RawTensor& weight, const RawTensor& output, int threads) {
  ensure(tiles.lanes() == gemm.lanes(), "TAPER_CPU stays the same while the process runs");
  const auto anchors = result == ConvolutionPart::Input ? IndirectionTable::Anchors::Input
                                                        : IndirectionTable::Anchors::Output;
  const TiledConvolution call(tiles, gemm, convolution, anchors, input, weight, output, threads);
  result == ConvolutionPart::Weight ? call.weight_grad() : call.forward_or_input_grad(anchors);
}

}  // namespace taper::detail::cpu
