// The QR factorization, and least squares.

#include <limits>

#include "taper/backends/cpu/lapack/fortran.h"
#include "taper/backends/cpu/lapack/lanes.h"
#include "taper/backends/cpu/lapack/tiny.h"
#include "taper/ops/linalg/factorizations/routines.h"

namespace taper::detail::lapack {
namespace {

/// Solves the problems of one thread, which all have the same sizes.
template <class T>
class LeastSquaresSolver {
 public:
  /// The drivers need a right side even to find the rank.
  LeastSquaresSolver(int64_t m, int64_t n, int64_t sides, Real<T> rcond, Driver driver)
      : a_(m, n),
        b_(std::max(m, n), std::max<int64_t>(sides, 1)),
        rcond_(rcond),
        driver_(driver),
        integer_count_(driver == Driver::Gelsd ? gelsd_integers(std::min(m, n)) : n),
        integers_(integer_count_),
        reals_(ComplexNumber<T> ? real_count(std::min(m, n), n, b_.columns) : 0) {}

  /// Returns the rank.
  int solve(const Matrix<T>& a, const Matrix<T>& b, const Matrix<T>& x, Real<T>* singular_values) {
    if (a.has(is_not_finite)) fail<ValueError>("a matrix has an infinity or a NaN.");
    a_.copy(a);
    b_.clear();
    b_.copy(b);
    std::fill_n(integers_.data(), integer_count_, 0);
    int rank = 0;
    if (run_driver(singular_values, &rank) != 0) {
      if (driver_ != Driver::Gels) fail<ValueError>("the singular values did not converge.");
      fail<ValueError>("a matrix does not have the full rank that the driver 'gels' needs.");
    }
    x.copy(b_.block(x.rows, x.columns));
    return rank;
  }

 private:
  /// LAPACK's formula, with more levels of halving than it can have.
  static int64_t gelsd_integers(int64_t side) { return ((3 * 16) + 11) * side; }

  /// The most that a complex driver needs, which is `gelsd`.
  static int64_t real_count(int64_t side, int64_t columns, int64_t sides) {
    return ((60 + (8 * 16)) * side) + (77 * sides) + (26 * 26) + (columns * (2 + sides));
  }

  int run_driver(Real<T>* values, int* rank) {
    static const Routine<T> gels("gels");
    static const Routine<T> gelsy("gelsy");
    static const Routine<T> gelsd("gelsd");
    static const Routine<T> gelss("gelss");
    const int64_t m = a_.rows;
    const int64_t n = a_.columns;
    const int64_t k = b_.columns;
    const IfComplex reals(reals_.data());
    switch (driver_) {
      case Driver::Gels: return gels('N', m, n, k, a_, b_, work_);
      case Driver::Gelsy:
        return gelsy(m, n, k, a_, b_, integers_.data(), rcond_, rank, work_, reals);
      case Driver::Gelsd:
        return gelsd(m, n, k, a_, b_, values, rcond_, rank, work_, reals, integers_.data());
      case Driver::Gelss: break;
    }
    return gelss(m, n, k, a_, b_, values, rcond_, rank, work_, reals);
  }

  ScratchMatrix<T> a_;
  ScratchMatrix<T> b_;
  Real<T> rcond_;
  Driver driver_;
  int64_t integer_count_;
  Scratch<int> integers_;
  Scratch<Real<T>> reals_;
  Workspace<T> work_;
};

}  // namespace

void geqrf(const Results& results, const Tensor& matrices) {
  if (results[0].numel() == 0) return;
  with_element_type(matrices, [&]<class T>(T) {
    const Batch<T> a(matrices);
    const Batch<T> packed(results[0]);
    const Batch<T> tau(results[1], 1);
    share_calls(a.count(), 2 * a.cubic_work(), [&](int64_t first, int64_t last) {
      static const Routine<T> factor("geqrf");
      Workspace<T> work;
      for (int64_t i = first; i < last; ++i) {
        packed[i].copy(a[i]);
        factor(a.rows.size, a.columns.size, packed[i], tau[i].data, work);
      }
    });
  });
}

void qr(const Results& results, const Tensor& matrices) {
  if (results[0].numel() == 0) return;
  with_element_type(matrices, [&]<class T>(T) {
    const Batch<T> a(matrices);
    const Batch<T> q(results[0]);
    const Batch<T> r(results[1]);
    if constexpr (!ComplexNumber<T>) {
      if (is_tiny(a)) return Tiny<T>::qr(a, q, r);
    }
    const int64_t m = a.rows.size;
    const int64_t n = a.columns.size;
    const int64_t k = std::min(m, n);
    share_calls(a.count(), 4 * a.cubic_work(), [&](int64_t first, int64_t last) {
      static const Routine<T> factor("geqrf");
      static const Routine<T> orgqr("orgqr", "ungqr");
      const Scratch<T> tau(k);
      Workspace<T> work;
      Workspace<T> work_for_q;
      for (int64_t i = first; i < last; ++i) {
        // The larger of the two results has room for both.
        const Matrix<T> packed = m >= n ? q[i].block(m, n) : r[i];
        packed.copy(a[i]);
        factor(m, n, packed, tau.data(), work);
        if (m >= n) {
          r[i].clear();
          r[i].copy(packed.block(k, n), Part::Upper);
        } else {
          q[i].copy(packed.block(m, k));
          packed.for_each(Part::Lower, [&](int64_t row, int64_t column) {
            if (row > column) packed(row, column) = T();
          });
        }
        orgqr(m, q.columns.size, k, q[i], tau.data(), work_for_q);
      }
    });
  });
}

void least_squares(const Results& results, const Tensor& matrices, const Tensor& sides,
                   std::optional<double> rcond, Driver driver) {
  with_element_type(matrices, [&]<class T>(T) {
    const Batch<T> a(matrices);
    const Batch<T> b(sides);
    const Batch<T> x(results[0]);
    const Batch<int64_t> ranks(results[1], 0);
    const Batch<Real<T>> values(results[2], 1);
    check_element_count(a);
    const int64_t m = a.rows.size;
    const int64_t n = a.columns.size;
    const auto cutoff = static_cast<Real<T>>(
        rcond.value_or(std::numeric_limits<Real<T>>::epsilon() * std::max(m, n)));
    const double work = 4 * (a.cubic_work() + (static_cast<double>(m * n) * b.columns.size));
    share_calls(a.count(), work, [&](int64_t first, int64_t last) {
      LeastSquaresSolver<T> solver(m, n, b.columns.size, cutoff, driver);
      for (int64_t i = first; i < last; ++i) {
        values[i].clear();
        ranks[i](0) = solver.solve(a[i], b[i], x[i], values[i].data);
      }
    });
  });
}

}  // namespace taper::detail::lapack
