#pragma once

// Tensors as batches of matrices, in the form that the generated routines take.

#include <array>
#include <functional>
#include <span>

#include "taper/backends/cpu/matmul/matrix.h"

namespace taper::detail::cuda {

using cpu::ceil_div;
using cpu::Matrix;
using cpu::round_up;

/// The widest access to memory.
inline constexpr int vector_bytes = 16;

/// How many batch dimensions one launch covers.
inline constexpr int max_batch_rank = 4;

/// The innermost dimension is first.
template <class Word>
using BatchWords = std::array<Word, max_batch_rank>;

/// A kernel's argument, of numbers on the host and of values in the generator. Strides count bytes.
template <class Word>
struct MatricesArgument {
  Word address{};
  Word row_stride{};
  BatchWords<Word> batch_strides{};
};

struct BatchedMatrix : Matrix {
  BatchWords<int64_t> batch_strides{};

  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): it keeps the batch.
  BatchedMatrix transposed() const { return {Matrix::transposed(), batch_strides}; }
  MatricesArgument<int64_t> argument() const;
  /// The largest power of two, up to `most`, that divides the address of each row.
  int64_t row_alignment(int64_t most) const;
  bool has_aligned_rows() const { return row_alignment(vector_bytes) == vector_bytes; }
};

struct Batch {
  BatchWords<int64_t> sizes = {1, 1, 1, 1};
  SmallVector<BatchedMatrix, 8> matrices;  // One for each tensor.

  int64_t count() const;
};

/// Merges the batch dimensions that are adjacent in all the tensors, which have equal batch sizes.
/// Visits the innermost `rank` of them at each position of the others, and nothing if it is empty.
void for_each_batch(std::span<const RawTensor> tensors, int rank,
                    const std::function<void(const Batch&)>& visit);

/// Kernels count rows, columns and blocks in 32 bits, and look a few tiles past the end.
inline constexpr int64_t max_extent = (int64_t{1} << 31) - 4096;

/// Throws ShapeError if one is larger.
void check_extents(std::string_view what, std::initializer_list<int64_t> extents);

}  // namespace taper::detail::cuda
