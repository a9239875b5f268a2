#pragma once

// Splits a convolution into smaller ones that all have the same sizes. Those sizes come from a
// short list, and the pieces are padded with zeros, so that a oneDNN kernel made for one size
// serves many.

#include "taper/backends/cpu/library.h"
#include "taper/ops/nn/convolution_primitives.h"

namespace taper::detail::cpu {

/// The boxes that the pieces take from a float32 tensor that is contiguous or has its channels
/// last. A box may reach past the tensor, and overlap the next. The last dimension counts fastest.
class Boxes {
 public:
  /// Along one dimension, box `i` starts at `first + i * step`.
  struct Cut {
    int64_t count = 1;
    int64_t first = 0;
    int64_t step = 0;
    int64_t length = 0;
    /// Of a result, a box gives `step` elements from here on.
    int64_t margin = 0;
  };
  using Cuts = SmallVector<Cut, 5>;

  Boxes(const RawTensor& tensor, const Cuts& cuts);

  /// The type of one box, in the memory format of the tensor.
  const TensorType& type() const { return type_; }
  /// The scratch memory that a box may need.
  size_t scratch_bytes() const;

  /// The box as an operand: in place if it can be, and else in `scratch`.
  std::byte* read(int64_t box, std::byte* scratch) const;
  /// Where to compute the box as a result. Pass that to `write` afterwards.
  std::byte* place_for(int64_t box, std::byte* scratch) const;
  void write(int64_t box, const std::byte* place) const;

 private:
  /// Strides count bytes.
  struct Axis {
    Cut cut;
    int64_t boxes_inside;
    int64_t size;
    int64_t stride;
    int64_t box_stride;

    int64_t start_of(int64_t box) const {
      return cut.first + (box / boxes_inside % cut.count * cut.step);
    }
  };

  /// Null unless the box is one run of the tensor's memory.
  std::byte* in_place(int64_t box) const;
  void gather(int64_t box, const Axis* axis, const std::byte* source, std::byte* target) const;
  void scatter(int64_t box, const Axis* axis, const std::byte* source, std::byte* target) const;

  std::byte* data_;
  TensorType type_;
  /// In the order of memory, without the inner ones that every box holds whole.
  SmallVector<Axis, 5> axes_;
};

struct ConvolutionPieces {
  /// Whether images may be cut and padded. Padding multiplies by zeros which the convolution does
  /// not have, and so would turn an infinity into NaN.
  enum class Images : bool { Whole, Cut };

  ConvolutionPieces(ConvolutionPart result, const ConvolutionSpec& whole, const Shape& input_sizes,
                    const Shape& weight_sizes, const Shape& output_sizes, int threads,
                    Images images);

  int64_t count() const { return input[0].count * group_runs() * windows; }
  /// The weight is cut only into these runs of groups.
  int64_t group_runs() const { return input[1].count; }
  int64_t group_run_of(int64_t piece) const { return piece / windows % group_runs(); }
  /// One of the `count() / group_runs()` pieces of a run of groups.
  int64_t piece_of(int64_t group_run, int64_t number) const {
    return (((number / windows * group_runs()) + group_run) * windows) + (number % windows);
  }

  ConvolutionSpec convolution;  // Of one piece.
  Boxes::Cuts input;
  Boxes::Cuts output;
  int64_t windows = 1;  // In one image.
  bool has_cut_images = false;

 private:
  void cut_images(ConvolutionPart result, const Shape& weight_sizes, int64_t wanted);
};

}  // namespace taper::detail::cpu
