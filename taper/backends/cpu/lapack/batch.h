#pragma once

// A tensor as a list of matrices, and the sharing of such a list among threads.

#include <algorithm>
#include <cmath>
#include <complex>
#include <functional>

#include "taper/core/tensor/allocator.h"
#include "taper/core/tensor/tensor_impl.h"

namespace taper::detail::lapack {

/// Which elements of a matrix count.
enum class Part : uint8_t { Whole, Lower, Upper };

template <class T>
struct Matrix {
  T* data = nullptr;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t row_stride = 1;
  int64_t column_stride = rows;

  T& operator()(int64_t i, int64_t j = 0) const {
    return data[(i * row_stride) + (j * column_stride)];
  }

  Matrix transposed() const { return {data, columns, rows, column_stride, row_stride}; }
  /// The upper left corner.
  Matrix block(int64_t height, int64_t width) const {
    return {data, height, width, row_stride, column_stride};
  }

  Matrix diagonal() const { return {data, std::min(rows, columns), 1, row_stride + column_stride}; }

  /// Whether LAPACK can read it in place.
  bool is_column_major() const { return row_stride == 1 && column_stride == rows; }
  /// LAPACK's "leading dimension" of a column-major matrix.
  int64_t leading() const { return std::max<int64_t>(rows, 1); }

  /// Calls `visit(i, j)` for each element of a part, in tiles, which suit any strides.
  template <class Visit>
  void for_each(Part part, const Visit& visit) const {
    constexpr int64_t tile = 64;
    for (int64_t left = 0; left < columns; left += tile) {
      for (int64_t top = 0; top < rows; top += tile) {
        for (int64_t j = left; j < std::min(left + tile, columns); ++j) {
          const int64_t end = std::min({top + tile, rows, part == Part::Upper ? j + 1 : rows});
          for (int64_t i = std::max(top, part == Part::Lower ? j : 0); i < end; ++i) visit(i, j);
        }
      }
    }
  }

  /// Copies a part of `source`, which is no larger, to the same places.
  void copy(const Matrix& source, Part part = Part::Whole) const {
    if (part == Part::Whole && is_column_major() && source.is_column_major() &&
        rows == source.rows) {
      std::copy_n(source.data, rows * source.columns, data);
    } else {
      source.for_each(part, [&](int64_t i, int64_t j) { (*this)(i, j) = source(i, j); });
    }
  }

  /// The matrix must be dense.
  void clear() const { std::fill_n(data, rows * columns, T()); }

  template <class Test>
  bool has(const Test& test, Part part = Part::Whole) const {
    bool found = false;
    for_each(part, [&](int64_t i, int64_t j) { found |= test((*this)(i, j)); });
    return found;
  }
};

/// The type of the parts of a complex `T`, or else `T`.
template <class T>
using Real = decltype(std::abs(T()));

inline constexpr auto is_nan = [](auto x) {
  return std::isnan(std::real(x)) || std::isnan(std::imag(x));
};
inline constexpr auto is_not_finite = [](auto x) {
  return !std::isfinite(std::real(x)) || !std::isfinite(std::imag(x));
};

/// Finds the items of a tensor, each of which has its last `item_rank` dimensions.
class BatchLayout {
 public:
  BatchLayout(const Tensor& tensor, int64_t item_rank);

  int64_t count() const { return count_; }
  /// In elements from the first item.
  int64_t offset(int64_t index) const {
    return axes_.size() == 1 ? index * axes_[0].stride : nested_offset(index);
  }

  /// About the operations of a factorization of one matrix, and of a triangular solve that gives
  /// one.
  double cubic_work() const { return work_for(std::min(rows.size, columns.size)); }
  double work_of_solving() const { return work_for(rows.size); }

  struct Axis {
    int64_t size = 1;
    int64_t stride = 1;
  };

  /// Vectors are columns.
  Axis rows;
  Axis columns;

 private:
  int64_t nested_offset(int64_t index) const;
  /// Small matrices take longer than their arithmetic.
  double work_for(int64_t steps) const {
    return static_cast<double>(rows.size * columns.size) * static_cast<double>(steps + 8);
  }

  /// From the innermost, merged where their strides allow.
  SmallVector<Axis, 3> axes_;
  int64_t count_ = 1;
};

template <class T>
class Batch : public BatchLayout {
 public:
  explicit Batch(const Tensor& tensor, int64_t item_rank = 2)
      : BatchLayout(tensor, item_rank), data_(reinterpret_cast<T*>(address_of(*tensor.handle()))) {}

  Matrix<T> operator[](int64_t index) const {
    return {data_ + offset(index), rows.size, columns.size, rows.stride, columns.stride};
  }

  Batch transposed() const {
    Batch other = *this;
    std::swap(other.rows, other.columns);
    return other;
  }

 private:
  T* data_;
};

/// Uninitialized memory.
template <class T>
class Scratch {
 public:
  explicit Scratch(int64_t count = 0) : memory_(std::max<int64_t>(count, 1) * sizeof(T)) {}

  T* data() const { return reinterpret_cast<T*>(memory_.data()); }

 private:
  Allocation memory_;
};

/// A column-major matrix with memory of its own.
template <class T>
class ScratchMatrix : public Matrix<T> {
 public:
  ScratchMatrix(int64_t rows, int64_t columns)
      : Matrix<T>{nullptr, rows, columns}, memory_(rows * columns) {
    this->data = memory_.data();
  }

 private:
  Scratch<T> memory_;
};

/// Calls `visit` with a zero of the tensor's element type.
template <class Visit>
void with_element_type(const Tensor& a, const Visit& visit) {
  switch (a.dtype()) {
    case DType::Float32: return visit(float{});
    case DType::Float64: return visit(double{});
    case DType::Complex64: return visit(std::complex<float>());
    default: return visit(std::complex<double>());
  }
}

/// Does the items from `first` up to but not including `last`.
using RunItems = std::function<void(int64_t first, int64_t last)>;

/// Shares `count` items, each of which takes about `work` operations, among at most `limit`
/// threads.
void share_items(int64_t count, double work, const RunItems& run, int limit = 4096);

}  // namespace taper::detail::lapack
