#pragma once

// What the operators on batches of matrices share.

#include <array>
#include <string_view>

#include "taper/ops/catalog.h"
#include "taper/ops/dtypes/complex.h"
#include "taper/ops/linalg/factorizations/routines.h"
#include "taper/ops/preconditions.h"

namespace taper::detail::matrices {

// For shape rules.

Shape batch_of(const Tensor& a);
/// Matrices with the batch and the dtype of `a`, in the column-major order of LAPACK. PyTorch's
/// results have that layout too.
TensorType matrices_type(const Tensor& a, const SymInt& rows, const SymInt& columns);
TensorType vectors_type(const Tensor& a, DType dtype, const SymInt& length);
TensorType info_type(const Tensor& a);

void need_matrices(const Tensor& a);
void need_square_matrices(const Tensor& a);
/// That `b` has a right side for each matrix of `a`.
void need_right_sides(const Tensor& a, const Tensor& b);
void need_pivots(const Tensor& factors, const Tensor& pivots);

// For composites. Each of these throws unless what it names holds.

void check_matrices(const Tensor& a);
void check_square(const Tensor& a);
void check_pivots(const Tensor& factors, const Tensor& pivots);
/// That `a x = b` has a meaning, or `x a = b` unless `left`.
void check_system(const Tensor& a, const Tensor& b, bool left = true);

enum class Failure : uint8_t { Singular, NotPositiveDefinite, DependsOnPhase };

/// Makes the call throw ValueError unless all of a factorization's `info` is zero.
void require_success(const Tensor& info, Failure failure);

/// Makes the call throw AutogradError unless the `turns` are real. Each is the inner product of a
/// complex eigenvector or singular vector with its gradient, of which `size` is the 1-norm.
void require_any_phase(const Tensor& turns, const Tensor& size);

/// Whether `b` holds a vector for each matrix of `a`, or one for all.
bool holds_vectors(const Tensor& a, const Tensor& b);
/// Whether a factorization of `a` should compute what its gradient needs.
bool is_tracked(const Tensor& a);

/// Both, with their batches broadcast.
std::array<Tensor, 2> with_one_batch(const Tensor& a, const Tensor& b);
/// The conjugate transpose.
Tensor adjoint_of(const Tensor& a);
Tensor column_major(const Tensor& a);
Tensor hermitian_part(const Tensor& a);
Tensor diagonal_of(const Tensor& a);
Tensor identity_like(const Tensor& a);
/// `a`, which is square, with `values` in place of its diagonal.
Tensor with_diagonal(const Tensor& a, const Operand& values);
/// One number for each matrix, shaped to broadcast against them.
Tensor per_matrix(const Tensor& numbers);
/// `a diag(values) b`.
Tensor scaled_product(const Tensor& a, const Tensor& values, const Tensor& b);
/// What stands for a result that was not asked for.
Tensor absent_like(const Tensor& a);
/// The squares of the magnitudes.
Tensor squared_sizes(const Tensor& x);
/// `grad`, or zeros like `result` if none flows.
Tensor or_zeros(const Tensor& grad, const Tensor& result);

/// The gradient rule of an operator that has none in PyTorch either. A backward pass that reaches
/// it throws AutogradError.
void refuse_gradient(Tape& tape, const Results& inputs, std::string_view name);

// The factorizations that other operators build on. They take no 16-bit floats.

/// The packed factors, the pivots and the info.
Tensors lu_factors(const Tensor& a);
/// `x` with `a x = b`, or with the adjoint of `a`. The gradient bypasses the LU factors of `a`.
Tensor solve_factored(const Tensor& a, const Tensor& factors, const Tensor& pivots, const Tensor& b,
                      bool adjoint);
/// The inverse and the info.
std::array<Tensor, 2> inverse_and_info(const Tensor& a);
/// `x` with `a x = b`, or with `x a = b`.
Tensor divide_left(const Tensor& a, const Tensor& b, bool upper, bool unitriangular = false);
Tensor divide_right(const Tensor& b, const Tensor& a, bool upper, bool unitriangular = false);
/// The values and the vectors.
Tensors hermitian_eigenpairs(const Tensor& a, bool upper = false);
Tensor hermitian_eigenvalues(const Tensor& a, bool upper = false);
/// U, S and Vh.
Tensors singular_triples(const Tensor& a, bool full_matrices = false);
Tensor singular_values(const Tensor& a);

/// Converts the tensors of a call from 16-bit floats, which LAPACK lacks, and its results back.
class Widening {
 public:
  explicit Widening(const Tensor& first) : dtype_(first.dtype()) {}

  Tensor in(const Tensor& argument) const;
  template <class Other>
  const Other& in(const Other& argument) const {
    return argument;
  }

  Tensor out(const Tensor& result) const;
  Tensors out(Tensors results) const;

 private:
  DType dtype_;
};

template <auto body>
struct Widened;

template <class Returned, class... Rest, Returned (*body)(const Tensor&, Rest...)>
struct Widened<body> {
  static Returned run(const Tensor& first, Rest... rest) {
    if (!is_narrow(first)) return body(first, rest...);
    const Widening widening(first);
    return widening.out(body(widening.in(first), widening.in(rest)...));
  }
};

/// `body`, computed in float32 and rounded once if its first argument has 16-bit floats.
template <auto body>
inline constexpr auto widened = &Widened<body>::run;

inline constexpr OperatorTraits needs_float32 = {.autocast = CastPolicy::Widen};

}  // namespace taper::detail::matrices

namespace taper::detail {

// One for each file of this folder. `register_linear_algebra` calls them all.
void register_cholesky(Registry& registry);
void register_determinant(Registry& registry);
void register_eig(Registry& registry);
void register_eigh(Registry& registry);
void register_ldl(Registry& registry);
void register_least_squares(Registry& registry);
void register_lu(Registry& registry);
void register_matrix_functions(Registry& registry);
void register_on_pairs(Registry& registry);
void register_qr(Registry& registry);
void register_solve(Registry& registry);
void register_svd(Registry& registry);
void register_triangular(Registry& registry);

}  // namespace taper::detail
