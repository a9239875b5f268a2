#pragma once

// The host code of the factorizations, which backends/cpu/lapack defines. Each routine fills the
// results of one primitive, whose matrices are in column-major order. The operands may have any
// strides, and have equal batch sizes.

#include <optional>

#include "taper/core/tensor/argument.h"

namespace taper::detail::lapack {

enum class Driver : uint8_t { Gels, Gelsy, Gelsd, Gelss };

/// Gives the packed factors, the pivots and the info.
void lu_factor(const Results& results, const Tensor& a);
void lu_solve(const Results& results, const Tensor& factors, const Tensor& pivots, const Tensor& b,
              bool adjoint);
/// Gives for each row of the factors the row of the matrix that it came from.
void pivoted_rows(const Results& results, const Tensor& pivots);
void solve_triangular(const Results& results, const Tensor& a, const Tensor& b, bool upper,
                      bool unitriangular);
/// Gives the factor and the info.
void cholesky(const Results& results, const Tensor& a, bool upper);
/// Gives the packed factors, the pivots and the info.
void ldl_factor(const Results& results, const Tensor& a, bool hermitian);
void ldl_solve(const Results& results, const Tensor& factors, const Tensor& pivots, const Tensor& b,
               bool hermitian);

/// Gives the Householder vectors and their factors.
void geqrf(const Results& results, const Tensor& a);
/// Gives Q, reduced or complete as its size says, and R.
void qr(const Results& results, const Tensor& a);
/// Gives the solutions, the ranks and the singular values. Those that the driver lacks are zeros.
void least_squares(const Results& results, const Tensor& a, const Tensor& b,
                   std::optional<double> rcond, Driver driver);

/// Gives the eigenvalues, and the eigenvectors if there is a second result.
void eigh(const Results& results, const Tensor& a, bool upper);
/// The same for any complex matrices. If they are known to be real, so are the steps.
void eig(const Results& results, const Tensor& a, bool is_real);
/// Gives the singular values, and then U and Vh, reduced or full, if there are three results.
void svd(const Results& results, const Tensor& a);

void matrix_exp(const Results& results, const Tensor& a);

}  // namespace taper::detail::lapack
