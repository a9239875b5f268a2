#pragma once

// PyTorch's `torch.linalg`. The last two dimensions of a tensor are a matrix, and those before them
// are a batch. Where there are two operands, their batches broadcast.

#include <optional>
#include <string_view>

#include "taper/core/base/export.h"
#include "taper/core/tensor/tensor.h"
#include "taper/ops/linalg/matmul.h"
#include "taper/ops/reduction/statistics.h"

TAPER_API_BEGIN

namespace taper {
namespace linalg {

/// What an `_ex` function gives in place of an error. `info` is int32, with an element for each
/// matrix: 0, or the step at which its factorization failed, counted from 1.
struct ResultAndInfo {
  Tensor result;
  Tensor info;
};

/// Both triangular factors in one matrix. The pivots are int32, and count from 1 as in LAPACK.
struct PackedFactors {
  Tensor factors;
  Tensor pivots;
};

struct PackedFactorsAndInfo {
  Tensor factors;
  Tensor pivots;
  Tensor info;
};

struct Lu {
  Tensor p;
  Tensor l;
  Tensor u;
};

struct Qr {
  Tensor q;
  Tensor r;
};

struct Reflectors {
  Tensor vectors;
  Tensor tau;
};

/// Each column of `vectors` belongs to one of the `values`.
struct Eigenpairs {
  Tensor values;
  Tensor vectors;
};

struct Svd {
  Tensor u;
  Tensor s;
  Tensor vh;
};

struct Polar {
  Tensor u;
  Tensor h;
};

struct SignAndLog {
  Tensor sign;
  Tensor logabsdet;
};

/// What the driver does not compute is empty.
struct LeastSquares {
  Tensor solution;
  Tensor residuals;
  Tensor rank;
  Tensor singular_values;
};

/// Singular values up to `max(atol, rtol * largest)` count as zero. By default `rtol` is the
/// dtype's epsilon times the longer side, or 0 beside a positive `atol`.
struct RankOptions {
  std::optional<double> atol;
  std::optional<double> rtol;
  bool hermitian = false;
};

// Linear systems. Each gives `x` with `a x = b`, or with `x a = b` unless `left`.

/// `b` may be vectors. Throws ValueError for a singular matrix.
Tensor solve(const Tensor& a, const Tensor& b, bool left = true);
ResultAndInfo solve_ex(const Tensor& a, const Tensor& b, bool left = true);
/// Reads one triangle of `a`, and takes its diagonal as ones if `unitriangular`.
Tensor solve_triangular(const Tensor& a, const Tensor& b, bool upper, bool left = true,
                        bool unitriangular = false);
/// With the results of `lu_factor`. `adjoint` solves for the conjugate transpose of `a`.
Tensor lu_solve(const Tensor& factors, const Tensor& pivots, const Tensor& b, bool left = true,
                bool adjoint = false);
/// With the results of `ldl_factor`. It has no gradient.
Tensor ldl_solve(const Tensor& factors, const Tensor& pivots, const Tensor& b,
                 bool hermitian = false);
/// The shortest `x` that minimizes the residuals. `driver` is "gelsy", "gelsd", "gelss", or for
/// matrices of full rank "gels".
LeastSquares lstsq(const Tensor& a, const Tensor& b, std::optional<double> rcond = {},
                   std::string_view driver = "gelsy");
/// Gives `x` with `tensordot(a, x, x.dim()) = b`, after moving `dims` of `a` to the end.
Tensor tensorsolve(const Tensor& a, const Tensor& b, const Dims& dims = {});

// Inverses.

/// Throws ValueError for a singular matrix.
Tensor inv(const Tensor& a);
ResultAndInfo inv_ex(const Tensor& a);
Tensor pinv(const Tensor& a, const RankOptions& options = {});
/// Takes the first `ind` dimensions as the rows, and the rest as the columns.
Tensor tensorinv(const Tensor& a, int64_t ind = 2);

// Factorizations. The signs or phases of eigenvectors and singular vectors are arbitrary.

/// Reads the triangle that it gives. Throws ValueError unless `a` is positive definite.
Tensor cholesky(const Tensor& a, bool upper = false);
ResultAndInfo cholesky_ex(const Tensor& a, bool upper = false);
/// `a = p l u`.
Lu lu(const Tensor& a);
/// Throws ValueError for a pivot of zero.
PackedFactors lu_factor(const Tensor& a);
PackedFactorsAndInfo lu_factor_ex(const Tensor& a);
/// Reads the lower triangle of symmetric matrices. It has no gradient.
PackedFactors ldl_factor(const Tensor& a, bool hermitian = false);
PackedFactorsAndInfo ldl_factor_ex(const Tensor& a, bool hermitian = false);
/// `mode` is "reduced", "complete" for a square `q`, or "r" for an empty one and no gradient.
Qr qr(const Tensor& a, std::string_view mode = "reduced");
/// The first columns of the `q` that the results of `geqrf` stand for.
Tensor householder_product(const Tensor& vectors, const Tensor& tau);
/// Reads the triangle "L" or "U" of Hermitian matrices. The values ascend.
Eigenpairs eigh(const Tensor& a, std::string_view uplo = "L");
Tensor eigvalsh(const Tensor& a, std::string_view uplo = "L");
/// Of any square matrices. The results are complex, and in no particular order.
Eigenpairs eig(const Tensor& a);
Tensor eigvals(const Tensor& a);
/// `a = u diag(s) vh`, where `s` descends. `full_matrices` makes `u` and `vh` square.
Svd svd(const Tensor& a, bool full_matrices = true);
Tensor svdvals(const Tensor& a);
/// `a = u h`, with orthonormal columns in `u` and a positive semidefinite `h`.
Polar polar(const Tensor& a);

// Functions of matrices.

Tensor matrix_exp(const Tensor& a);
Tensor matrix_power(const Tensor& a, int64_t n);
/// The square root of positive definite matrices, from their lower triangles.
Tensor matrix_sqrth(const Tensor& a);

// Properties. The order of a matrix norm is 1, 2, infinity, their negatives, "fro" or "nuc".

Tensor det(const Tensor& a);
SignAndLog slogdet(const Tensor& a);
Tensor matrix_rank(const Tensor& a, const RankOptions& options = {});
Tensor cond(const Tensor& a, double ord = 2);
Tensor cond(const Tensor& a, std::string_view ord);
Tensor matrix_norm(const Tensor& a, double ord, const Dims& dims = {-2, -1},
                   KeepDim keepdim = KeepDim::No);
Tensor matrix_norm(const Tensor& a, std::string_view ord = "fro", const Dims& dims = {-2, -1},
                   KeepDim keepdim = KeepDim::No);
/// A vector norm over one dimension, or a matrix norm over two. Without `ord`, the 2-norm of all
/// elements along `dims`. No `dims` means all.
Tensor norm(const Tensor& x, std::optional<double> ord = {}, const Dims& dims = {},
            KeepDim keepdim = KeepDim::No);
Tensor diagonal(const Tensor& a, int64_t offset = 0, int64_t dim1 = -2, int64_t dim2 = -1);

// Products.

Tensor cross(const Tensor& a, const Tensor& b, int64_t dim = -1);
Tensor vecdot(const Tensor& a, const Tensor& b, int64_t dim = -1);
/// Multiplies in the cheapest order.
Tensor multi_dot(const Tensors& factors);
/// The columns are `x` to the powers 0, 1 and so on.
Tensor vander(const Tensor& x, const std::optional<SymInt>& columns = {});

using taper::matmul;
using taper::vector_norm;

}  // namespace linalg

/// `x` with `a x = b`, for the Cholesky factor of `a`.
Tensor cholesky_solve(const Tensor& b, const Tensor& factor, bool upper = false);
/// The inverse of the matrices that have this Cholesky factor.
Tensor cholesky_inverse(const Tensor& factor, bool upper = false);
/// Unpacks the results of `linalg::lu_factor`.
linalg::Lu lu_unpack(const Tensor& factors, const Tensor& pivots);
/// A QR factorization as `r` on and above the diagonal, and Householder vectors below it. It has no
/// gradient.
linalg::Reflectors geqrf(const Tensor& a);
/// Multiplies `other` by the `q` that the results of `geqrf` stand for.
Tensor ormqr(const Tensor& vectors, const Tensor& tau, const Tensor& other, bool left = true,
             bool transpose = false);

}  // namespace taper

TAPER_API_END
