#include "taper/cpu/winograd.h"

#include <array>
#include <atomic>
#include <cstring>

#include "taper/cpu/parallel.h"
#include "taper/cpu/taps.h"
#include "taper/cpu/tiles.h"
#include "taper/loop/draft.h"

namespace taper::detail::cpu {
namespace winograd {
namespace {

// A *patch* is a square of outputs. It is made from a square of inputs, by way of as many *points*.
constexpr int64_t patch_side = 4;
constexpr int64_t point_side = 6;
constexpr int64_t point_count = point_side * point_side;
constexpr int64_t item = sizeof(float);
// Transformed filters are four times as large, and with fewer patches reading them takes longer
// than the arithmetic that they save.
constexpr int64_t fewest_patches = 16;
// So many patches are transformed before any is multiplied.
constexpr int64_t most_round_patches = 96;

using Coefficients = std::vector<std::vector<double>>;

/// `target = m @ source @ m^T` for each of a run of squares, whose elements lie side by side.
class SquareTransform {
 public:
  /// The distances in bytes between the rows of a square, and between its columns.
  struct Square {
    std::byte* data = nullptr;
    int64_t row_stride = 0;
    int64_t column_stride = 0;
  };

  explicit SquareTransform(const Coefficients& m)
      : code_(compile_kernels(std::array{kernel_for(m)}).front()) {}

  /// Returns whether all results are finite. If not, some are missing.
  bool run(const Square& source, const Square& target, int64_t count) const {
    const std::array<void*, 2> buffers = {source.data, target.data};
    const std::array<Word, 5> parameters = {count, source.row_stride / item,
                                            source.column_stride / item, target.row_stride / item,
                                            target.column_stride / item};
    loop::Failure failure;
    code_->entry(buffers.data(), parameters.data(), 0, 1, &failure);
    return failure.check < 0;
  }

 private:
  template <class Element>
  static loop::Expr combine(const std::vector<double>& weights, const Element& element) {
    std::optional<loop::Expr> sum;
    for (int64_t i = 0; i < std::ssize(weights); ++i) {
      if (weights[i] == 0) continue;
      const loop::Expr x = element(i);
      const loop::Expr term = weights[i] == 1 ? x : x * like(x, weights[i]);
      sum = sum ? *sum + term : term;
    }
    return *sum;
  }

  static loop::Kernel kernel_for(const Coefficients& m) {
    loop::KernelDraft k(loop::Lanes::Parallel);
    const int32_t source = k.buffer(DType::Float32);
    const int32_t target = k.buffer(DType::Float32);
    const SymInt lane = k.parallel(k.size());
    const std::array<SymInt, 4> strides = {k.size(), k.size(), k.size(), k.size()};
    std::vector<std::vector<loop::Expr>> halves(m[0].size());  // By column, then by row.
    for (int64_t column = 0; column < std::ssize(halves); ++column) {
      for (const std::vector<double>& weights : m) {
        halves[column].push_back(combine(weights, [&](int64_t row) {
          return k.load(source, lane + (row * strides[0]) + (column * strides[1]));
        }));
      }
    }
    loop::Expr total = k.value(0, DType::Float32);
    for (int64_t row = 0; row < std::ssize(m); ++row) {
      for (int64_t column = 0; column < std::ssize(m); ++column) {
        const loop::Expr x = combine(m[column], [&](int64_t i) { return halves[i][row]; });
        k.store(target, lane + (row * strides[2]) + (column * strides[3]), x);
        total = total + x;
      }
    }
    const loop::Expr zero = like(total, 0);
    k.check(0, total * zero == zero, k.value(0), k.value(0));
    return k.kernel();
  }

  std::shared_ptr<const MachineCode> code_;
};

/// For interpolation at 0, 1, -1, 2, -2 and infinity.
struct Transforms {
  SquareTransform input{{{4, 0, -5, 0, 1, 0},
                         {0, -4, -4, 1, 1, 0},
                         {0, 4, -4, -1, 1, 0},
                         {0, -2, -1, 2, 1, 0},
                         {0, 2, -1, -2, 1, 0},
                         {0, 4, 0, -5, 0, 1}}};
  SquareTransform filter{{{1. / 4, 0, 0},
                          {-1. / 6, -1. / 6, -1. / 6},
                          {-1. / 6, 1. / 6, -1. / 6},
                          {1. / 24, 1. / 12, 1. / 6},
                          {1. / 24, -1. / 12, 1. / 6},
                          {0, 0, 1}}};
  SquareTransform output{
      {{1, 1, 1, 1, 1, 0}, {0, 1, -1, 2, -2, 0}, {0, 1, 1, 4, 4, 0}, {0, 1, -1, 8, -8, 1}}};
};

// Never destroyed, since other static objects may compute while the process ends.
const Transforms& transforms() {
  static const auto* const all = new Transforms;
  return *all;
}

/// Goes through the batch in *strips*, which are rows of patches.
class Convolution {
 public:
  Convolution(const Sliding& sliding, const RawTensor& input, const RawTensor& weight,
              const RawTensor& output, int threads)
      : sliding_(sliding),
        threads_(threads),
        input_(input),
        filters_(weight),
        output_(output),
        input_width_(input.type.sizes[3].value()),
        output_width_(output.type.sizes[3].value()),
        strip_length_(ceil_div(output_width_, patch_side)),
        image_strips_(ceil_div(output.type.sizes[2].value(), patch_side)),
        point_bytes_(tiles_.panel_bytes(input_.first.columns)) {}

  bool is_worthwhile() const {
    const int64_t patches = output_.count * image_strips_ * strip_length_;
    return patches >= fewest_patches && 2 * point_count * patches <= 9 * output_.pixels();
  }

  /// Each panel has a block for each point. Empty if a weight is not finite.
  Allocation transform_filters() const {
    const int64_t width = tiles_.panel_width();
    const int64_t row_bytes = width * item;
    const int64_t terms = filters_.stride / item;
    Allocation transformed(panel_count() * point_count * point_bytes_);
    const ThreadScratch scratch(tiles_.panel_bytes(terms), threads_);
    const Matrix all{filters_.first.data, terms, filters_.count, item, filters_.stride};
    const int64_t tap_stride = filters_.first.row_stride * width;
    std::atomic<bool> is_finite = true;
    for_each_task(threads_, panel_count(), [&](int64_t panel, int thread) {
      const Matrix columns = all.column_block(panel * width, width);
      const Panels packed = tiles_.pack(columns, scratch.of(thread));
      for (int64_t channel = 0; channel < filters_.first.columns; ++channel) {
        std::byte* const row =
            transformed.data() + (panel * point_count * point_bytes_) + (channel * row_bytes);
        if (!transforms().filter.run(
                {packed.data + (channel * filters_.first.column_stride * width), 3 * tap_stride,
                 tap_stride},
                {row, point_side * point_bytes_, point_bytes_},
                round_up(columns.columns, tiles_.lanes()))) {
          is_finite = false;
        }
      }
    });
    return is_finite ? std::move(transformed) : Allocation();
  }

  bool run(const Allocation& filters) const {
    const int64_t strips = output_.count * image_strips_;
    const int64_t round =
        piece_length(strips, std::max<int64_t>(most_round_patches / strip_length_, threads_), 1);
    const Planes inputs(tiles_, round * strip_length_, input_.first.columns);
    const Planes outputs(tiles_, round * strip_length_, output_.first.columns);
    const ThreadScratch scratch(
        tiles_.bytes_for(point_side * padded_width(),
                         std::max(input_.first.columns, output_.first.columns)),
        threads_);
    std::atomic<bool> is_finite = true;
    for (int64_t first = 0; first < strips && is_finite; first += round) {
      const int64_t count = std::min(round, strips - first);
      const auto for_each_strip = [&](auto method, const Planes& planes) {
        for_each_task(threads_, count, [&](int64_t i, int thread) {
          if (!(this->*method)(first + i, planes, i * strip_length_, scratch.of(thread)))
            is_finite = false;
        });
      };
      for_each_strip(&Convolution::read_strip, inputs);
      for_each_task(threads_, point_count * panel_count(), [&](int64_t task, int) {
        const int64_t panel = task / point_count;
        const int64_t point = task % point_count;
        tiles_.multiply(inputs[point], {filters.data() + (task * point_bytes_)},
                        outputs[point]
                            .row_block(0, count * strip_length_)
                            .column_block(panel * tiles_.panel_width(), tiles_.panel_width()),
                        Accumulate::No);
      });
      for_each_strip(&Convolution::write_strip, outputs);
    }
    return is_finite;
  }

 private:
  /// For each point, a matrix of patches by channels.
  class Planes {
   public:
    Planes(const Tiles& tiles, int64_t patches, int64_t channels)
        : first_(tiles.row_major(patches, channels, nullptr)),
          stride_((patches | 1) * first_.row_stride),
          memory_(point_count * stride_) {
      first_.data = memory_.data();
    }

    Matrix operator[](int64_t point) const {
      Matrix plane = first_;
      plane.data += point * stride_;
      return plane;
    }

    SquareTransform::Square square(int64_t patch) const {
      return {first_.row_block(patch, 1).data, point_side * stride_, stride_};
    }

   private:
    Matrix first_;
    int64_t stride_;
    Allocation memory_;
  };

  int64_t panel_count() const { return ceil_div(filters_.count, tiles_.panel_width()); }
  int64_t padded_width() const { return (strip_length_ * patch_side) + point_side - patch_side; }

  SquareTransform::Square square_in(const Matrix& lines, int64_t patch) const {
    return {lines.row_block(patch * patch_side, 1).data, padded_width() * lines.row_stride,
            lines.row_stride};
  }

  bool read_strip(int64_t strip, const Planes& planes, int64_t first_patch,
                  std::byte* scratch) const {
    const Matrix image = input_[strip / image_strips_];
    const Matrix lines = tiles_.row_major(point_side * padded_width(), image.columns, scratch);
    std::memset(lines.data, 0, lines.rows * lines.row_stride);
    for (int64_t line = 0; line < point_side; ++line) {
      const int64_t pixel =
          ((strip % image_strips_ * patch_side) + line - sliding_.before[0]) * input_width_;
      if (pixel < 0 || pixel >= image.rows) continue;
      tiles_.copy_exactly(
          image.row_block(pixel, input_width_),
          lines.row_block((line * padded_width()) + sliding_.before[1], input_width_));
    }
    for (int64_t patch = 0; patch < strip_length_; ++patch) {
      if (!transforms().input.run(square_in(lines, patch), planes.square(first_patch + patch),
                                  image.columns)) {
        return false;
      }
    }
    return true;
  }

  bool write_strip(int64_t strip, const Planes& planes, int64_t first_patch,
                   std::byte* scratch) const {
    const Matrix image = output_[strip / image_strips_];
    const Matrix lines = tiles_.row_major(patch_side * padded_width(), image.columns, scratch);
    for (int64_t patch = 0; patch < strip_length_; ++patch) {
      if (!transforms().output.run(planes.square(first_patch + patch), square_in(lines, patch),
                                   image.columns)) {
        return false;
      }
    }
    for (int64_t line = 0; line < patch_side; ++line) {
      const int64_t pixel = ((strip % image_strips_ * patch_side) + line) * output_width_;
      if (pixel >= image.rows) break;
      tiles_.copy_exactly(lines.row_block(line * padded_width(), output_width_),
                          image.row_block(pixel, output_width_));
    }
    return true;
  }

  const Tiles& tiles_ = Tiles::of(DType::Float32);
  const Sliding& sliding_;
  int threads_;
  Images input_;
  Images filters_;
  Images output_;
  int64_t input_width_;
  int64_t output_width_;
  int64_t strip_length_;
  int64_t image_strips_;
  int64_t point_bytes_;  // Of one panel of the filters.
};

}  // namespace
}  // namespace winograd

bool try_winograd(const Correlation& correlation, const RawTensor& input, const RawTensor& weight,
                  const RawTensor& output, int threads) {
  const Sliding& sliding = correlation.sliding;
  const Shape& sizes = weight.type.sizes;
  if (weight.packed_forms == nullptr || weight.type.dtype != DType::Float32 ||
      correlation.groups != 1 || sliding.stride != Dims{1, 1} || sliding.dilation != Dims{1, 1} ||
      sizes[2] != 3 || sizes[3] != 3) {
    return false;
  }
  const winograd::Convolution convolution(sliding, input, weight, output, threads);
  if (!convolution.is_worthwhile()) return false;
  const auto filters =
      packed_form(weight, PackedFor::Winograd, [&] { return convolution.transform_filters(); });
  return filters->size() > 0 && convolution.run(*filters);
}

}  // namespace taper::detail::cpu
