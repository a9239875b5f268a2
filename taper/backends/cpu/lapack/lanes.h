#pragma once

// Tiny real matrices side by side, one in each lane of a SIMD vector. A call of LAPACK would cost
// more than their arithmetic. Each lane computes by itself, so no result depends on the rest of its
// batch.

#include <array>

#include "taper/backends/cpu/lapack/batch.h"

namespace taper::detail::lapack {

/// The most rows and columns of a tiny matrix.
inline constexpr int64_t tiny = 8;

inline bool is_tiny(const BatchLayout& a) { return a.rows.size <= tiny && a.columns.size <= tiny; }

template <class T>
struct LanesOf {
  using Vector [[gnu::vector_size(16)]] = T;
};

template <class T>
using Lanes = LanesOf<T>::Vector;

template <class T>
inline constexpr int lane_count = sizeof(Lanes<T>) / sizeof(T);

/// The elements of tiny matrices, as `[column][row]`.
template <class T>
using Tile = std::array<std::array<Lanes<T>, tiny>, tiny>;

/// Consecutive items of a batch, one for each lane. Lanes beyond its end repeat the last.
template <class T, class Element = T>
class Group {
 public:
  Group(const Batch<Element>& batch, int64_t group) : layout_(batch[0]) {
#pragma GCC unroll 4
    for (int lane = 0; lane < lane_count<T>; ++lane) {
      starts_[lane] =
          layout_.data + batch.offset(std::min((group * lane_count<T>)+lane, batch.count() - 1));
    }
  }

  Matrix<Element> operator[](int lane) const {
    Matrix<Element> item = layout_;
    item.data = starts_[lane];
    return item;
  }

  Lanes<T> load(int64_t i, int64_t j) const {
    Lanes<T> values = {};
#pragma GCC unroll 4
    for (int lane = 0; lane < lane_count<T>; ++lane)
      values[lane] = static_cast<T>((*this)[lane](i, j));
    return values;
  }

  void store(int64_t i, int64_t j, Lanes<T> values) const {
#pragma GCC unroll 4
    for (int lane = 0; lane < lane_count<T>; ++lane)
      (*this)[lane](i, j) = static_cast<Element>(values[lane]);
  }

  void load(Tile<T>& tile, int64_t rows, int64_t columns) const {
    for (int64_t j = 0; j < columns; ++j) {
      for (int64_t i = 0; i < rows; ++i) tile[j][i] = load(i, j);
    }
  }

  void store(const Tile<T>& tile, int64_t rows, int64_t columns) const {
    for (int64_t j = 0; j < columns; ++j) {
      for (int64_t i = 0; i < rows; ++i) store(i, j, tile[j][i]);
    }
  }

 private:
  Matrix<Element> layout_;
  std::array<Element*, lane_count<T>> starts_ = {};
};

/// Calls `run(group, rows, columns)` for each group of the matrices `a`, of which one takes about
/// `work` operations. The matrices of three-dimensional space get loops of their own, with constant
/// bounds.
template <class T, class Run>
void for_each_group(const BatchLayout& a, double work, const Run& run) {
  const auto run_groups = [&](int64_t first, int64_t last) __attribute__((flatten)) {
    if (a.rows.size == 3 && a.columns.size == 3) {
      for (int64_t group = first; group < last; ++group) run(group, 3, 3);
    } else {
      for (int64_t group = first; group < last; ++group) run(group, a.rows.size, a.columns.size);
    }
  };
  share_items((a.count() + lane_count<T> - 1) / lane_count<T>, work * lane_count<T>,
              std::cref(run_groups));
}

}  // namespace taper::detail::lapack
