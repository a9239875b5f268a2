#pragma once

// The indirection table of a convolution as an indirect GEMM: which pixels of the input and of the
// output each *tap* connects. A tap is one position in the convolution's kernel.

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

/// Taps are numbered in row-major order.
class IndirectionTable {
 public:
  /// The side whose pixels, the *anchors*, are visited in order. A tap connects each anchor with
  /// one pixel of the other side, its *partner*.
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

  /// Fills `offsets` with a pair for each anchor whose partner at `tap` is not padding. A pair
  /// counts from the first of `partners`, and from the first anchor of the run.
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
