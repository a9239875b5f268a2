#include "taper/backends/cuda/tiles/batch.h"

#include <numeric>

#include "taper/core/base/fail.h"

namespace taper::detail::cuda {
namespace {

struct BatchDim {
  int64_t size = 1;
  SmallVector<int64_t, 8> strides;  // In bytes, for each tensor.

  bool continues(const BatchDim& inner) const {
    return std::ranges::equal(strides, inner.strides, [&](int64_t outer, int64_t stride) {
      return outer == stride * inner.size;
    });
  }
};

/// The innermost is first.
SmallVector<BatchDim, 2> merged_dims(std::span<const RawTensor> tensors) {
  SmallVector<BatchDim, 2> dims;
  for (int64_t d = tensors.front().type.dim() - 3; d >= 0; --d) {
    BatchDim dim{.size = tensors.front().type.sizes[d].value()};
    if (dim.size == 1) continue;
    for (const RawTensor& tensor : tensors)
      dim.strides.push_back(tensor.type.strides[d].value() * itemsize(tensor.type.dtype));
    if (!dims.empty() && dim.continues(dims.back())) {
      dims.back().size *= dim.size;
    } else {
      dims.push_back(dim);
    }
  }
  return dims;
}

}  // namespace

MatricesArgument<int64_t> BatchedMatrix::argument() const {
  return {reinterpret_cast<intptr_t>(data), rows > 1 ? row_stride : 0, batch_strides};
}

int64_t BatchedMatrix::row_alignment(int64_t most) const {
  const MatricesArgument<int64_t> words = argument();
  int64_t bits = most | words.address | words.row_stride;
  for (const int64_t stride : batch_strides) bits |= stride;
  return bits & -bits;
}

int64_t Batch::count() const {
  return std::accumulate(sizes.begin(), sizes.end(), int64_t{1}, std::multiplies());
}

void for_each_batch(std::span<const RawTensor> tensors, int rank,
                    const std::function<void(const Batch&)>& visit) {
  const int64_t total = cpu::matrix_count(tensors.front().type);
  const SmallVector<BatchDim, 2> dims = merged_dims(tensors);
  Batch batch;
  for (size_t i = 0; i < tensors.size(); ++i) batch.matrices.emplace_back();
  for (int64_t d = 0; d < std::min<int64_t>(rank, std::ssize(dims)); ++d) {
    batch.sizes[d] = dims[d].size;
    for (size_t i = 0; i < tensors.size(); ++i)
      batch.matrices[i].batch_strides[d] = dims[d].strides[i];
  }
  for (int64_t first = 0; first < total; first += batch.count()) {
    for (size_t i = 0; i < tensors.size(); ++i)
      static_cast<Matrix&>(batch.matrices[i]) = cpu::matrix_at(tensors[i], first);
    visit(batch);
  }
}

void check_extents(std::string_view what, std::initializer_list<int64_t> extents) {
  if (const int64_t largest = std::max(extents); largest > max_extent)
    fail<ShapeError>("on a GPU, {} may be at most {}, not {}.", what, max_extent, largest);
}

}  // namespace taper::detail::cuda
