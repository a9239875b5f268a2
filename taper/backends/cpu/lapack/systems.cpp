// The factorizations into triangles, and the solves with those.

#include "taper/backends/cpu/lapack/fortran.h"
#include "taper/backends/cpu/lapack/lanes.h"
#include "taper/backends/cpu/lapack/tiny.h"
#include "taper/ops/linalg/factorizations/routines.h"

namespace taper::detail::lapack {
namespace {

/// One matrix with many right sides would leave the other lanes idle.
bool is_tiny_system(const BatchLayout& a, const BatchLayout& b) {
  return is_tiny(a) && b.columns.size <= 4 * tiny;
}

/// Reads the matrices of a batch in column-major order, through a copy if they have another.
template <class T>
class ColumnMajorReader {
 public:
  explicit ColumnMajorReader(const Batch<T>& batch) : batch_(batch) {}

  Matrix<T> operator[](int64_t index) {
    const Matrix<T> a = batch_[index];
    if (a.is_column_major()) return a;
    if (!copy_) copy_.emplace(a.rows, a.columns);
    if (std::exchange(copied_, a.data) != a.data) copy_->copy(a);
    return *copy_;
  }

 private:
  const Batch<T>& batch_;
  std::optional<ScratchMatrix<T>> copy_;
  const T* copied_ = nullptr;
};

/// Throws ValueError unless each pivot is a row, or is negated and repeated for a block of two.
void check_block_pivots(const Matrix<int>& pivots) {
  const int64_t n = pivots.rows;
  for (int64_t k = 0; k < n; ++k) {
    const int64_t pivot = pivots(k);
    const bool is_paired = pivot > 0 || (++k < n && pivots(k) == pivot);
    if (pivot == 0 || std::abs(pivot) > n || !is_paired) {
      fail<ValueError>(
          "a pivot is {}, but must be from 1 to {}, or one of two equal negative ones.", pivot, n);
    }
  }
}

}  // namespace

void lu_factor(const Results& results, const Tensor& matrices) {
  with_element_type(matrices, [&]<class T>(T) {
    const Batch<T> a(matrices);
    const Batch<T> factors(results[0]);
    const Batch<int> pivots(results[1], 1);
    const Batch<int> info(results[2], 0);
    if constexpr (!ComplexNumber<T>) {
      if (is_tiny(a)) return Tiny<T>::lu_factor(a, factors, pivots, info);
    }
    share_calls(a.count(), a.cubic_work(), [&](int64_t first, int64_t last) {
      static const Routine<T> getrf("getrf");
      static const Routine<T> getrf2("getrf2");
      for (int64_t i = first; i < last; ++i) {
        const Matrix<T> lu = factors[i];
        const auto factor = [&](const Routine<T>& routine) {
          lu.copy(a[i]);
          info[i](0) = routine(lu.rows, lu.columns, lu, pivots[i].data);
        };
        factor(getrf);
        // OpenBLAS does not divide by a subnormal pivot or a NaN, but the reference routine does.
        if (lu.diagonal().has([](T x) { return x != T() && !std::isnormal(std::abs(x)); }))
          factor(getrf2);
      }
    });
  });
}

void lu_solve(const Results& results, const Tensor& packed, const Tensor& exchanges,
              const Tensor& sides, bool adjoint) {
  if (results[0].numel() == 0) return;
  with_element_type(packed, [&]<class T>(T) {
    const Batch<T> factors(packed);
    const Batch<int> pivots(exchanges, 1);
    const Batch<T> b(sides);
    const Batch<T> x(results[0]);
    if constexpr (!ComplexNumber<T>) {
      if (is_tiny_system(factors, b)) return Tiny<T>::lu_solve(factors, pivots, b, x, adjoint);
    }
    const int64_t n = factors.rows.size;
    share_calls(x.count(), 2 * x.work_of_solving(), [&](int64_t first, int64_t last) {
      static const Routine<T> getrs("getrs");
      ColumnMajorReader lu(factors);
      ColumnMajorReader own_pivots(pivots);
      const ScratchMatrix<int64_t> rows(n, 1);
      for (int64_t i = first; i < last; ++i) {
        find_pivoted_rows(pivots[i], rows);  // LAPACK does not check them.
        x[i].copy(b[i]);
        getrs(adjoint ? 'C' : 'N', n, x.columns.size, lu[i], own_pivots[i].data, x[i]);
      }
    });
  });
}

void pivoted_rows(const Results& results, const Tensor& exchanges) {
  const Batch<int> pivots(exchanges, 1);
  const Batch<int64_t> rows(results[0], 1);
  for (int64_t i = 0; i < rows.count() && rows.rows.size > 0; ++i)
    find_pivoted_rows(pivots[i], rows[i]);
}

void solve_triangular(const Results& results, const Tensor& matrices, const Tensor& sides,
                      bool upper, bool unitriangular) {
  if (results[0].numel() == 0) return;
  with_element_type(matrices, [&]<class T>(T) {
    const Batch<T> a(matrices);
    const Batch<T> b(sides);
    const Batch<T> x(results[0]);
    if constexpr (!ComplexNumber<T>) {
      if (is_tiny_system(a, b)) return Tiny<T>::solve_triangular(a, b, x, upper, unitriangular);
    }
    const bool is_row_major = a[0].transposed().is_column_major();
    const char triangle = upper != is_row_major ? 'U' : 'L';
    const char form = is_row_major ? 'T' : 'N';
    const char ones = unitriangular ? 'U' : 'N';
    const int64_t n = a.rows.size;
    share_calls(x.count(), x.work_of_solving(), [&](int64_t first, int64_t last) {
      static const Routine<T> trsm("trsm");
      static const Routine<T> trsv("trsv");
      ColumnMajorReader reader(a);
      for (int64_t i = first; i < last; ++i) {
        const Matrix<T> own = is_row_major ? a[i].transposed() : reader[i];
        x[i].copy(b[i]);
        if (x.columns.size == 1) {
          trsv.call(triangle, form, ones, n, own, x[i].data, 1);
        } else {
          trsm.call('L', triangle, form, ones, n, x.columns.size, T(1), own, x[i]);
        }
      }
    });
  });
}

void cholesky(const Results& results, const Tensor& matrices, bool upper) {
  with_element_type(matrices, [&]<class T>(T) {
    const Batch<T> a(matrices);
    const Batch<T> factors(results[0]);
    const Batch<int> info(results[1], 0);
    if constexpr (!ComplexNumber<T>) {
      if (is_tiny(a) && upper) return Tiny<T>::cholesky(a.transposed(), factors.transposed(), info);
      if (is_tiny(a)) return Tiny<T>::cholesky(a, factors, info);
    }
    share_calls(a.count(), a.cubic_work() / 2, [&](int64_t first, int64_t last) {
      static const Routine<T> potrf("potrf");
      for (int64_t i = first; i < last; ++i) {
        const Matrix<T> factor = factors[i];
        factor.clear();
        factor.copy(a[i], upper ? Part::Upper : Part::Lower);
        int failure = potrf(upper ? 'U' : 'L', factor.rows, factor);
        // OpenBLAS takes a NaN for positive.
        for (int64_t k = failure == 0 ? factor.rows : failure; k-- > 0;) {
          if (is_nan(factor(k, k))) failure = static_cast<int>(k + 1);
        }
        info[i](0) = failure;
      }
    });
  });
}

void ldl_factor(const Results& results, const Tensor& matrices, bool hermitian) {
  with_element_type(matrices, [&]<class T>(T) {
    const Batch<T> a(matrices);
    const Batch<T> factors(results[0]);
    const Batch<int> pivots(results[1], 1);
    const Batch<int> info(results[2], 0);
    share_calls(a.count(), a.cubic_work() / 2, [&](int64_t first, int64_t last) {
      const Routine<T> sytrf("sytrf", hermitian ? "hetrf" : "sytrf");
      Workspace<T> work;
      for (int64_t i = first; i < last; ++i) {
        factors[i].clear();
        factors[i].copy(a[i], Part::Lower);
        info[i](0) = sytrf('L', a.rows.size, factors[i], pivots[i].data, work);
      }
    });
  });
}

void ldl_solve(const Results& results, const Tensor& packed, const Tensor& exchanges,
               const Tensor& sides, bool hermitian) {
  if (results[0].numel() == 0) return;
  with_element_type(packed, [&]<class T>(T) {
    const Batch<T> factors(packed);
    const Batch<int> pivots(exchanges, 1);
    const Batch<T> b(sides);
    const Batch<T> x(results[0]);
    share_calls(x.count(), 2 * x.work_of_solving(), [&](int64_t first, int64_t last) {
      const Routine<T> sytrs("sytrs", hermitian ? "hetrs" : "sytrs");
      ColumnMajorReader ldl(factors);
      ColumnMajorReader own_pivots(pivots);
      for (int64_t i = first; i < last; ++i) {
        check_block_pivots(pivots[i]);
        x[i].copy(b[i]);
        sytrs('L', x.rows.size, x.columns.size, ldl[i], own_pivots[i].data, x[i]);
      }
    });
  });
}

}  // namespace taper::detail::lapack
