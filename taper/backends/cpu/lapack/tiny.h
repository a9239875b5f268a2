#pragma once

// Factorizations and solves of tiny matrices, for `float` and `double`. See lanes.h.

#include "taper/backends/cpu/lapack/batch.h"

namespace taper::detail::lapack {

template <class T>
struct Tiny {
  static void lu_factor(const Batch<T>& a, const Batch<T>& factors, const Batch<int>& pivots,
                        const Batch<int>& info);
  static void cholesky(const Batch<T>& a, const Batch<T>& factor, const Batch<int>& info);
  static void solve_triangular(const Batch<T>& a, const Batch<T>& b, const Batch<T>& x, bool upper,
                               bool unit);
  static void lu_solve(const Batch<T>& factors, const Batch<int>& pivots, const Batch<T>& b,
                       const Batch<T>& x, bool adjoint);
  static void qr(const Batch<T>& a, const Batch<T>& q, const Batch<T>& r);
};

extern template struct Tiny<float>;
extern template struct Tiny<double>;

/// Fills `rows` with the row of the matrix from which each row of its factors came. Throws
/// ValueError for a pivot out of range.
void find_pivoted_rows(const Matrix<int>& pivots, const Matrix<int64_t>& rows);

}  // namespace taper::detail::lapack
