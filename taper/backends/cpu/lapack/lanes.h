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
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): the loop fills them.
  Group(const Batch<Element>& batch, int64_t group) {
    for (int lane = 0; lane < lane_count<T>; ++lane) {
      items_[lane] = batch[std::min((group * lane_count<T>)+lane, batch.count() - 1)];
    }
  }

  const Matrix<Element>& operator[](int lane) const { return items_[lane]; }

  Lanes<T> load(int64_t i, int64_t j) const {
    const int64_t at = offset(i, j);
    Lanes<T> values = {};
#pragma GCC unroll 4
    for (int lane = 0; lane < lane_count<T>; ++lane) values[lane] = items_[lane].data[at];
    return values;
  }

  void store(int64_t i, int64_t j, Lanes<T> values) const {
    const int64_t at = offset(i, j);
#pragma GCC unroll 4
    for (int lane = 0; lane < lane_count<T>; ++lane)
      items_[lane].data[at] = static_cast<Element>(values[lane]);
  }

  void load(Tile<T>& tile) const {
    for (int64_t j = 0; j < items_[0].columns; ++j) {
      for (int64_t i = 0; i < items_[0].rows; ++i) tile[j][i] = load(i, j);
    }
  }

  void store(const Tile<T>& tile) const {
    for (int64_t j = 0; j < items_[0].columns; ++j) {
      for (int64_t i = 0; i < items_[0].rows; ++i) store(i, j, tile[j][i]);
    }
  }

 private:
  int64_t offset(int64_t i, int64_t j) const {
    return (i * items_[0].row_stride) + (j * items_[0].column_stride);
  }

  std::array<Matrix<Element>, lane_count<T>> items_;
};

/// Calls `run(group)` for each group of `count` matrices, of which one takes about `work`
/// operations.
template <class T, class Run>
void for_each_group(int64_t count, double work, const Run& run) {
  const auto run_groups = [&](int64_t first, int64_t last) {
    for (int64_t group = first; group < last; ++group) run(group);
  };
  share_items((count + lane_count<T> - 1) / lane_count<T>, work * lane_count<T>,
              std::cref(run_groups));
}

}  // namespace taper::detail::lapack
