#include "taper/backends/cpu/lapack/tiny.h"

#include "taper/backends/cpu/lapack/lanes.h"
#include "taper/core/base/fail.h"

namespace taper::detail::lapack {
namespace {

template <class T>
using Column = Tile<T>::value_type;

template <class T>
Lanes<T> in_all_lanes(int64_t number) {
  return Lanes<T>{} + static_cast<T>(number);
}

template <class T>
Lanes<T> magnitude(Lanes<T> x) {
  return x < 0 ? -x : x;
}

template <class T>
Lanes<T> square_root(Lanes<T> x) {
  for (int lane = 0; lane < lane_count<T>; ++lane) x[lane] = std::sqrt(x[lane]);
  return x;
}

/// Replaces element `k` of `x` by what a reflection leaves of the elements from there on, and those
/// below it by that reflection's vector. Returns its factor. The conventions are LAPACK's.
template <class T>
Lanes<T> make_reflector(Column<T>& x, int64_t rows, int64_t k) {
  Lanes<T> below = {};
  for (int64_t i = k + 1; i < rows; ++i)
    below = magnitude<T>(x[i]) <= below ? below : magnitude<T>(x[i]);
  // Scaled, the squares neither overflow nor vanish.
  const auto is_done = below == 0;
  const Lanes<T> scale =
      is_done ? in_all_lanes<T>(1) : (magnitude<T>(x[k]) > below ? magnitude<T>(x[k]) : below);
  const Lanes<T> first = x[k] / scale;
  Lanes<T> squares = first * first;
  for (int64_t i = k + 1; i < rows; ++i) {
    x[i] /= scale;
    squares += x[i] * x[i];
  }
  Lanes<T> length = square_root<T>(squares);
  for (int lane = 0; lane < lane_count<T>; ++lane)
    length[lane] = std::copysign(length[lane], first[lane]);
  const Lanes<T> factor = is_done ? Lanes<T>{} : 1 / (first + length);
  for (int64_t i = k + 1; i < rows; ++i) x[i] *= factor;
  x[k] = is_done ? x[k] : -length * scale;
  return is_done ? Lanes<T>{} : (first + length) / length;
}

/// Applies the reflection that `make_reflector` left in `vector`.
template <class T>
void reflect(const Column<T>& vector, Lanes<T> tau, Column<T>& x, int64_t rows, int64_t k) {
  Lanes<T> along = x[k];
  for (int64_t i = k + 1; i < rows; ++i) along += vector[i] * x[i];
  along = tau == 0 ? Lanes<T>{} : along * tau;
  x[k] -= along;
  for (int64_t i = k + 1; i < rows; ++i) x[i] -= along * vector[i];
}

/// Exchanges row `k` with the one at or below it that has the largest element in column `k`, and
/// returns the position of that.
template <class T>
Lanes<T> bring_up_pivot(Tile<T>& a, int64_t rows, int64_t columns, int64_t k) {
  Lanes<T> largest = magnitude<T>(a[k][k]);
  Lanes<T> position = in_all_lanes<T>(k);
  for (int64_t i = k + 1; i < rows; ++i) {
    const auto is_larger = magnitude<T>(a[k][i]) > largest;
    largest = is_larger ? magnitude<T>(a[k][i]) : largest;
    position = is_larger ? in_all_lanes<T>(i) : position;
  }
  for (int64_t i = k + 1; i < rows; ++i) {
    const auto is_chosen = position == static_cast<T>(i);
    for (int64_t j = 0; j < columns; ++j) {
      const Lanes<T> upper = a[j][k];
      a[j][k] = is_chosen ? a[j][i] : upper;
      a[j][i] = is_chosen ? upper : a[j][i];
    }
  }
  return position;
}

/// Replaces `x` by the solution of a triangular system.
template <class T>
void substitute(const Tile<T>& a, Column<T>& x, int64_t n, bool upper, bool unit) {
  for (int64_t step = 0; step < n; ++step) {
    const int64_t k = upper ? n - 1 - step : step;
    if (!unit) x[k] /= a[k][k];
    const Lanes<T> known = x[k];
    for (int64_t i = upper ? 0 : k + 1; i < (upper ? k : n); ++i) x[i] -= a[k][i] * known;
  }
}

}  // namespace

template <class T>
void Tiny<T>::lu_factor(const Batch<T>& a, const Batch<T>& factors, const Batch<int>& pivots,
                        const Batch<int>& info) {
  for_each_group<T>(a, a.cubic_work(), [&](int64_t group, int64_t m, int64_t n) {
    Tile<T> tile;
    Group<T>(a, group).load(tile, m, n);
    const Group<T, int> own_pivots(pivots, group);
    Lanes<T> first_zero = {};
    for (int64_t k = 0; k < std::min(m, n); ++k) {
      own_pivots.store(k, 0, bring_up_pivot<T>(tile, m, n, k) + 1);
      const auto is_zero = tile[k][k] == 0;
      first_zero = is_zero & (first_zero == 0) ? in_all_lanes<T>(k + 1) : first_zero;
      const Lanes<T> divisor = is_zero ? in_all_lanes<T>(1) : tile[k][k];
      for (int64_t i = k + 1; i < m; ++i) {
        const Lanes<T> multiplier = tile[k][i] /= divisor;
        for (int64_t j = k + 1; j < n; ++j) tile[j][i] -= multiplier * tile[j][k];
      }
    }
    Group<T>(factors, group).store(tile, m, n);
    Group<T, int>(info, group).store(0, 0, first_zero);
  });
}

/// As in LAPACK, a matrix stays as it is from the element at which it fails.
template <class T>
void Tiny<T>::cholesky(const Batch<T>& a, const Batch<T>& factor, const Batch<int>& info) {
  for_each_group<T>(a, a.cubic_work(), [&](int64_t group, int64_t n, int64_t /*columns*/) {
    const Group<T> source(a, group);
    Tile<T> tile;
    Lanes<T> failure = {};
    for (int64_t j = 0; j < n; ++j) {
      Lanes<T> root = {};
      for (int64_t i = 0; i < j; ++i) tile[j][i] = Lanes<T>{};
      for (int64_t i = j; i < n; ++i) {
        const Lanes<T> given = source.load(i, j);
        Lanes<T> rest = given;
        for (int64_t k = 0; k < j; ++k) rest -= tile[k][i] * tile[k][j];
        if (i > j) {
          tile[j][i] = failure == 0 ? rest / root : given;
          continue;
        }
        const auto is_positive = rest > 0;
        root = square_root<T>(is_positive ? rest : in_all_lanes<T>(1));
        tile[j][j] = failure == 0 ? (is_positive ? root : rest) : given;
        failure = ~is_positive & (failure == 0) ? in_all_lanes<T>(j + 1) : failure;
      }
    }
    Group<T>(factor, group).store(tile, n, n);
    Group<T, int>(info, group).store(0, 0, failure);
  });
}

template <class T>
void Tiny<T>::solve_triangular(const Batch<T>& a, const Batch<T>& b, const Batch<T>& x, bool upper,
                               bool unit) {
  for_each_group<T>(a, b.work_of_solving(), [&](int64_t group, int64_t n, int64_t /*columns*/) {
    Tile<T> tile;
    Group<T>(a, group).load(tile, n, n);
    const Group<T> sides(b, group);
    const Group<T> solutions(x, group);
    for (int64_t j = 0; j < b.columns.size; ++j) {
      Column<T> column;
      for (int64_t i = 0; i < n; ++i) column[i] = sides.load(i, j);
      substitute<T>(tile, column, n, upper, unit);
      for (int64_t i = 0; i < n; ++i) solutions.store(i, j, column[i]);
    }
  });
}

/// The rows are exchanged on the way in, or for the adjoint on the way out.
template <class T>
void Tiny<T>::lu_solve(const Batch<T>& factors, const Batch<int>& pivots, const Batch<T>& b,
                       const Batch<T>& x, bool adjoint) {
  for_each_group<T>(factors, 2 * b.work_of_solving(),
                    [&](int64_t group, int64_t n, int64_t /*columns*/) {
                      const Group<T> source(factors, group);
                      Tile<T> tile;
                      for (int64_t j = 0; j < n; ++j) {
                        for (int64_t i = 0; i < n; ++i)
                          tile[j][i] = adjoint ? source.load(j, i) : source.load(i, j);
                      }
                      const Group<T, int> own_pivots(pivots, group);
                      std::array<std::array<int64_t, tiny>, lane_count<T>> rows;
                      for (int lane = 0; lane < lane_count<T>; ++lane)
                        find_pivoted_rows(own_pivots[lane], {rows[lane].data(), n, 1});

                      const Group<T> sides(b, group);
                      const Group<T> solutions(x, group);
                      for (int64_t j = 0; j < b.columns.size; ++j) {
                        Column<T> column;
                        for (int64_t i = 0; i < n; ++i) {
                          Lanes<T> values = {};
#pragma GCC unroll 4
                          for (int lane = 0; lane < lane_count<T>; ++lane)
                            values[lane] = sides[lane](adjoint ? i : rows[lane][i], j);
                          column[i] = values;
                        }
                        substitute<T>(tile, column, n, false, !adjoint);
                        substitute<T>(tile, column, n, true, adjoint);
                        for (int lane = 0; lane < lane_count<T>; ++lane) {
                          for (int64_t i = 0; i < n; ++i)
                            solutions[lane](adjoint ? rows[lane][i] : i, j) = column[i][lane];
                        }
                      }
                    });
}

template <class T>
void Tiny<T>::qr(const Batch<T>& a, const Batch<T>& q, const Batch<T>& r) {
  for_each_group<T>(a, 4 * a.cubic_work(), [&](int64_t group, int64_t m, int64_t n) {
    const int64_t steps = std::min(m, n);
    Tile<T> tile;
    Group<T>(a, group).load(tile, m, n);
    Column<T> tau;
    for (int64_t k = 0; k < steps; ++k) {
      tau[k] = make_reflector<T>(tile[k], m, k);
      for (int64_t j = k + 1; j < n; ++j) reflect<T>(tile[k], tau[k], tile[j], m, k);
    }
    const Group<T> triangles(r, group);
    for (int64_t j = 0; j < n; ++j) {
      for (int64_t i = 0; i < r.rows.size; ++i)
        triangles.store(i, j, i <= j ? tile[j][i] : Lanes<T>{});
    }
    const Group<T> bases(q, group);
    for (int64_t j = 0; j < q.columns.size; ++j) {
      Column<T> column;
      for (int64_t i = 0; i < m; ++i) column[i] = in_all_lanes<T>(i == j ? 1 : 0);
      for (int64_t k = std::min(j + 1, steps); k-- > 0;) reflect<T>(tile[k], tau[k], column, m, k);
      for (int64_t i = 0; i < m; ++i) bases.store(i, j, column[i]);
    }
  });
}

template struct Tiny<float>;
template struct Tiny<double>;

void find_pivoted_rows(const Matrix<int>& pivots, const Matrix<int64_t>& rows) {
  for (int64_t i = 0; i < rows.rows; ++i) rows(i) = i;
  for (int64_t k = 0; k < pivots.rows; ++k) {
    const int pivot = pivots(k);
    if (pivot < 1 || pivot > rows.rows)
      fail<ValueError>("a pivot is {}, but must be from 1 to {}.", pivot, rows.rows);
    std::swap(rows(k), rows(pivot - 1));
  }
}

}  // namespace taper::detail::lapack
