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
  std::fill_n(a.data, a.rows * a.columns, std::numeric_limits<T>::quiet_NaN());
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
  SvdSolver(int64_t m, int64_t n) : a_(m, n), integers_(8 * std::min(m, n)) {}

  /// `u` and `vh` are empty if they are not wanted.
  void solve(const Matrix<T>& a, const Matrix<T>& values, const Matrix<T>& u, const Matrix<T>& vh) {
    a_.copy(a);
    if (values.rows == 0) {
      for (const Matrix<T>& vectors : {u, vh}) set_to_identity(vectors);
    } else if (a_.has(is_not_finite)) {
      // PyTorch refuses a NaN, and makes NaNs of an infinity.
      if (a_.has(is_nan)) refuse_elements();
      for (const Matrix<T>& result : {values, u, vh}) fill_with_nan(result);
    } else if (u.rows > 0 && is_small_and_wide() && !a_.has(needs_scaling)) {
      bidiagonalize_and_iterate(values.data, u, vh);
    } else {
      static const Routine<T> gesdd("gesdd");
      const char job =
          u.rows == 0 ? 'N' : (u.columns == u.rows && vh.rows == vh.columns ? 'A' : 'S');
      check_convergence(
          gesdd(job, a_.rows, a_.columns, a_, values.data, u, vh, work_[0], integers_.data()));
    }
  }

 private:
  static bool needs_scaling(T x) { return std::abs(x) > 1e12 || (x != T() && std::abs(x) < 1e-12); }

  bool is_small_and_wide() const {
    return a_.rows <= 25 && a_.rows < a_.columns && a_.columns < 20 * a_.rows;
  }

  /// `gesdd` would start with an LQ factorization, which gives other signs.
  void bidiagonalize_and_iterate(T* values, const Matrix<T>& u, const Matrix<T>& vh) {
    static const Routine<T> gebrd("gebrd");
    static const Routine<T> orgbr("orgbr");
    static const Routine<T> bdsqr("bdsqr");
    const int64_t m = a_.rows;
    const int64_t n = a_.columns;
    const ScratchMatrix<T> vectors(m, 7);
    T* const off_diagonal = &vectors(0, 0);
    T* const tau_of_u = &vectors(0, 1);
    T* const tau_of_vh = &vectors(0, 2);
    gebrd(m, n, a_, values, off_diagonal, tau_of_u, tau_of_vh, work_[1]);
    u.copy(a_.block(m, m));
    orgbr('Q', m, m, n, u, tau_of_u, work_[2]);
    vh.copy(a_);
    orgbr('P', vh.rows, n, m, vh, tau_of_vh, work_[3]);
    check_convergence(bdsqr('L', m, n, m, 0, values, off_diagonal, vh, u, u, &vectors(0, 3)));
  }

  ScratchMatrix<T> a_;
  Scratch<int> integers_;
  std::array<Workspace<T>, 4> work_;
};

}  // namespace

void eigh(const Results& results, const Tensor& matrices, bool upper) {
  if (results[0].numel() == 0) return;
  with_element_type(matrices, [&]<class T>(T) {
    const Batch<T> a(matrices);
    const Batch<T> values(results[0], 1);
    const bool has_vectors = results.size() > 1;
    const Batch<T> vectors(has_vectors ? results[1] : matrices);
    check_element_count(a);
    const int64_t n = a.rows.size;
    const Part part = upper ? Part::Upper : Part::Lower;
    share_calls(a.count(), (has_vectors ? 12 : 4) * a.cubic_work(),
                [&](int64_t first, int64_t last) {
                  static const Routine<T> syevd("syevd");
                  const ScopedValue signs(thread_settings().has_older_rotations, true);
                  const ScratchMatrix<T> spare(n, has_vectors ? 0 : n);
                  const int64_t integer_count = 3 + (5 * n);
                  const Scratch<int> integers(integer_count);
                  Workspace<T> work;
                  for (int64_t i = first; i < last; ++i) {
                    const Matrix<T> own = has_vectors ? vectors[i] : spare.block(n, n);
                    own.copy(a[i], part);
                    // Up to two rows there is a formula, which passes NaNs on.
                    if (n > 2 && own.has(is_not_finite, part)) refuse_elements();
                    check_convergence(syevd(has_vectors ? 'V' : 'N', upper ? 'U' : 'L', n, own,
                                            values[i].data, work, integers.data(), integer_count));
                  }
                });
  });
}

void svd(const Results& results, const Tensor& matrices) {
  with_element_type(matrices, [&]<class T>(T) {
    const Batch<T> a(matrices);
    const Batch<T> values(results[0], 1);
    const bool has_vectors = results.size() > 1;
    const Batch<T> u(has_vectors ? results[1] : matrices);
    const Batch<T> vh(has_vectors ? results[2] : matrices);
    check_element_count(a);
    share_calls(a.count(), (has_vectors ? 24 : 8) * a.cubic_work(),
                [&](int64_t first, int64_t last) {
                  SvdSolver<T> solver(a.rows.size, a.columns.size);
                  for (int64_t i = first; i < last; ++i) {
                    solver.solve(a[i], values[i], has_vectors ? u[i] : Matrix<T>(),
                                 has_vectors ? vh[i] : Matrix<T>());
                  }
                });
  });
}

}  // namespace taper::detail::lapack
