#pragma once

// Which pixels of a convolution's input and output each position in its kernel connects.

#include <vector>

#include "taper/backends/cpu/matmul/matrix.h"
#include "taper/backends/cpu/matmul/tile_codegen.h"
#include "taper/ops/nn/spatial.h"

namespace taper::detail::cpu {

/// A batch, with each image as a matrix of pixels by channels.
struct Images {
  /// `tensor` is contiguous, or has its channels last.
  explicit Images(const RawTensor& tensor);

  Matrix operator[](int64_t image) const;
  int64_t pixels() const { return count * first.rows; }

  Matrix first;
  int64_t count = 0;
  int64_t stride = 0;  // In bytes.
};

bool has_format(const TensorType& type, MemoryFormat format);
/// Whether it is dense, with the channels first or last.
bool has_image_format(const TensorType& type);

/// The positions in a kernel, in row-major order.
class IndirectionTable {
 public:
  /// The side whose pixels are gone through in order. The other holds their *partners*.
  enum class Anchors : bool { Input, Output };

  IndirectionTable(const Sliding& sliding, Anchors anchors, const Shape& input, const Shape& weight,
                   const Shape& output);

  int64_t count() const { return count_; }

  /// A run of anchors, counted through the whole batch, and the bytes from one to the next.
  struct Run {
    int64_t first = 0;
    int64_t count = 0;
    int64_t stride = 0;
  };

  /// Replaces `offsets` by one for each anchor whose partner at `tap` is not padding. Its offsets
  /// count from the first of `partners`, and from the first anchor of the run.
  void list_offsets(int64_t tap, const Run& run, const Images& partners,
                    std::vector<OffsetPair>& offsets) const;

 private:
  struct Axis {
    int64_t anchors, partners, kernel, stride, dilation, before;
  };

  /// Negative if there is none.
  int64_t partner_of(int64_t anchor, int64_t shift, const Axis& axis) const;

  SmallVector<Axis, 3> axes_;
  Anchors anchors_;
  int64_t count_ = 1;
};

}  // namespace taper::detail::cpu
