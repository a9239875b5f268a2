// Eigenvalues and singular values. Their iterations never see an infinity or a NaN.
//
// The signs of the vectors are arbitrary. For small matrices these routines take the steps that
// give the signs of MKL, which PyTorch has on x86, so that a model's results can be compared as
// they are.

#include <limits>

#include "taper/backends/cpu/lapack/fortran.h"
#include "taper/core/base/scoped_value.h"
#include "taper/ops/linalg/factorizations/routines.h"

namespace taper::detail::lapack {
namespace {

template <class T>
void fill_with_nan(const Matrix<T>& a) {
  std::fill_n(a.data, a.rows * a.columns, T(1) * std::numeric_limits<Real<T>>::quiet_NaN());
}

template <class T>
void set_to_identity(const Matrix<T>& a) {
  a.for_each(Part::Whole, [&](int64_t i, int64_t j) { a(i, j) = T(i == j); });
}

void check_convergence(int info) {
  if (info != 0)
    fail<ValueError>("the algorithm did not converge. A matrix is too ill-conditioned.");
}

[[noreturn]] void refuse_elements() {
  fail<ValueError>("the algorithm cannot converge, since a matrix has an infinity or a NaN.");
}

/// Decomposes the matrices of one thread, which all have the same sizes.
template <class T>
class SvdSolver {
 public:
  SvdSolver(int64_t m, int64_t n, bool has_vectors)
      : a_(m, n),
        integers_(8 * std::min(m, n)),
        reals_(ComplexNumber<T> ? real_count(std::min(m, n), std::max(m, n), has_vectors) : 0) {}

  /// `u` and `vh` are empty if they are not wanted.
  void solve(const Matrix<T>& a, const Matrix<Real<T>>& values, const Matrix<T>& u,
             const Matrix<T>& vh) {
    a_.copy(a);
    if (values.rows == 0) {
      for (const Matrix<T>& vectors : {u, vh}) set_to_identity(vectors);
    } else if (a_.has(is_not_finite)) {
      // PyTorch refuses a NaN, and makes NaNs of an infinity.
      if (a_.has(is_nan)) refuse_elements();
      fill_with_nan(values);
      for (const Matrix<T>& vectors : {u, vh}) fill_with_nan(vectors);
    } else if (u.rows > 0 && is_small_and_wide() && !a_.has(needs_scaling)) {
      bidiagonalize_and_iterate(values.data, u, vh);
    } else {
      static const Routine<T> gesdd("gesdd");
      const char job =
          u.rows == 0 ? 'N' : (u.columns == u.rows && vh.rows == vh.columns ? 'A' : 'S');
      check_convergence(gesdd(job, a_.rows, a_.columns, a_, values.data, u, vh, work_[0],
                              IfComplex(reals_.data()), integers_.data()));
    }
  }

 private:
  /// LAPACK's formula.
  static int64_t real_count(int64_t shorter, int64_t longer, bool has_vectors) {
    return shorter * (has_vectors ? std::max((5 * shorter) + 7, (2 * (shorter + longer)) + 1) : 7);
  }

  static bool needs_scaling(T x) { return std::abs(x) > 1e12 || (x != T() && std::abs(x) < 1e-12); }

  bool is_small_and_wide() const {
    return a_.rows <= 25 && a_.rows < a_.columns && a_.columns < 20 * a_.rows;
  }

  /// `gesdd` would start with an LQ factorization, which gives other signs.
  void bidiagonalize_and_iterate(Real<T>* values, const Matrix<T>& u, const Matrix<T>& vh) {
    static const Routine<T> gebrd("gebrd");
    static const Routine<T> orgbr("orgbr", "ungbr");
    static const Routine<T> bdsqr("bdsqr");
    const int64_t m = a_.rows;
    const int64_t n = a_.columns;
    const ScratchMatrix<T> tau(m, 2);
    T* const tau_of_u = &tau(0, 0);
    T* const tau_of_vh = &tau(0, 1);
    const Scratch<Real<T>> reals(5 * m);
    Real<T>* const off_diagonal = reals.data();
    gebrd(m, n, a_, values, off_diagonal, tau_of_u, tau_of_vh, work_[1]);
    u.copy(a_.block(m, m));
    orgbr('Q', m, m, n, u, tau_of_u, work_[2]);
    vh.copy(a_);
    orgbr('P', vh.rows, n, m, vh, tau_of_vh, work_[3]);
    check_convergence(bdsqr('L', m, n, m, 0, values, off_diagonal, vh, u, u, reals.data() + m));
  }

  ScratchMatrix<T> a_;
  Scratch<int> integers_;
  Scratch<Real<T>> reals_;
  std::array<Workspace<T>, 4> work_;
};

/// Finds the eigenpairs of the matrices of one thread. `T` is the type in which it computes.
template <class T>
class EigSolver {
 public:
  using Complex = std::complex<Real<T>>;

  EigSolver(int64_t n, bool has_vectors)
      : a_(n, n), vectors_(has_vectors && !ComplexNumber<T> ? n : 0, n), reals_(n, 2) {}

  /// `vectors` is empty if they are not wanted.
  void solve(const Matrix<Complex>& a, const Matrix<Complex>& values,
             const Matrix<Complex>& vectors) {
    static const Routine<T> geev("geev");
    if (a.has(is_not_finite)) refuse_elements();
    const char job = vectors.rows > 0 ? 'V' : 'N';
    if constexpr (ComplexNumber<T>) {
      a_.copy(a);
      check_convergence(
          geev('N', job, a.rows, a_, values.data, Matrix<T>(), vectors, work_, reals_.data));
    } else {
      a.for_each(Part::Whole, [&](int64_t i, int64_t j) { a_(i, j) = a(i, j).real(); });
      check_convergence(
          geev('N', job, a.rows, a_, &reals_(0, 0), &reals_(0, 1), Matrix<T>(), vectors_, work_));
      for (int64_t j = 0; j < a.rows; ++j) values(j) = {reals_(j, 0), reals_(j, 1)};
      vectors.for_each(Part::Whole, [&](int64_t i, int64_t j) { vectors(i, j) = unpacked(i, j); });
    }
  }

 private:
  /// A pair of conjugate vectors comes as a column of real parts and one of imaginary parts.
  Complex unpacked(int64_t i, int64_t j) const {
    if (reals_(j, 1) > 0) return {vectors_(i, j), vectors_(i, j + 1)};
    if (reals_(j, 1) < 0) return {vectors_(i, j - 1), -vectors_(i, j)};
    return vectors_(i, j);
  }

  ScratchMatrix<T> a_;
  ScratchMatrix<T> vectors_;
  ScratchMatrix<Real<T>> reals_;
  Workspace<T> work_;
};

template <class T>
void find_eigenpairs(const Results& results, const Tensor& matrices) {
  using Complex = EigSolver<T>::Complex;
  const Batch<Complex> a(matrices);
  const Batch<Complex> values(results[0], 1);
  const bool has_vectors = results.size() > 1;
  const Batch<Complex> vectors(has_vectors ? results[1] : matrices);
  check_element_count(a);
  share_calls(a.count(), (has_vectors ? 50 : 20) * a.cubic_work(),
              [&](int64_t first, int64_t last) {
                const ScopedValue signs(thread_settings().has_older_rotations, true);
                EigSolver<T> solver(a.rows.size, has_vectors);
                for (int64_t i = first; i < last; ++i)
                  solver.solve(a[i], values[i], has_vectors ? vectors[i] : Matrix<Complex>());
              });
}

}  // namespace

void eig(const Results& results, const Tensor& matrices, bool is_real) {
  if (results[0].numel() == 0) return;
  with_element_type(matrices, [&]<class T>(T) {
    (is_real ? find_eigenpairs<Real<T>> : find_eigenpairs<T>)(results, matrices);
  });
}

void eigh(const Results& results, const Tensor& matrices, bool upper) {
  if (results[0].numel() == 0) return;
  with_element_type(matrices, [&]<class T>(T) {
    const Batch<T> a(matrices);
    const Batch<Real<T>> values(results[0], 1);
    const bool has_vectors = results.size() > 1;
    const Batch<T> vectors(has_vectors ? results[1] : matrices);
    check_element_count(a);
    const int64_t n = a.rows.size;
    const Part part = upper ? Part::Upper : Part::Lower;
    share_calls(
        a.count(), (has_vectors ? 12 : 4) * a.cubic_work(), [&](int64_t first, int64_t last) {
          static const Routine<T> syevd("syevd", "heevd");
          const ScopedValue signs(thread_settings().has_older_rotations, true);
          const ScratchMatrix<T> spare(n, has_vectors ? 0 : n);
          const int64_t integer_count = 3 + (5 * n);
          const Scratch<int> integers(integer_count);
          const int64_t real_count =
              ComplexNumber<T> ? 1 + (5 * n) + (has_vectors ? 2 * n * n : 0) : 0;
          const Scratch<Real<T>> reals(real_count);
          Workspace<T> work;
          for (int64_t i = first; i < last; ++i) {
            const Matrix<T> own = has_vectors ? vectors[i] : spare.block(n, n);
            own.copy(a[i], part);
            // Up to two rows there is a formula, which passes NaNs on.
            if (n > 2 && own.has(is_not_finite, part)) refuse_elements();
            check_convergence(syevd(has_vectors ? 'V' : 'N', upper ? 'U' : 'L', n, own,
                                    values[i].data, work, IfComplex(reals.data(), real_count),
                                    integers.data(), integer_count));
          }
        });
  });
}

void svd(const Results& results, const Tensor& matrices) {
  with_element_type(matrices, [&]<class T>(T) {
    const Batch<T> a(matrices);
    const Batch<Real<T>> values(results[0], 1);
    const bool has_vectors = results.size() > 1;
    const Batch<T> u(has_vectors ? results[1] : matrices);
    const Batch<T> vh(has_vectors ? results[2] : matrices);
    check_element_count(a);
    share_calls(a.count(), (has_vectors ? 24 : 8) * a.cubic_work(),
                [&](int64_t first, int64_t last) {
                  SvdSolver<T> solver(a.rows.size, a.columns.size, has_vectors);
                  for (int64_t i = first; i < last; ++i) {
                    solver.solve(a[i], values[i], has_vectors ? u[i] : Matrix<T>(),
                                 has_vectors ? vh[i] : Matrix<T>());
                  }
                });
  });
}

}  // namespace taper::detail::lapack
