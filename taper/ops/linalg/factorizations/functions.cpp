// The C++ functions of linalg.h. Each calls its operator by name.

#include "taper/ops/linalg/linalg.h"
#include "taper/ops/named_call.h"
#include "taper/ops/support.h"

namespace taper {
using namespace detail;
namespace {

/// The results as a Tensor, or as a struct of them.
template <class Returned = Tensor>
Returned named(std::string_view name, std::initializer_list<Argument> arguments) {
  const Results results = call_aten(name, arguments);
  return [&]<size_t... I>(std::index_sequence<I...>) {
    return Returned{results[I]...};
  }(std::make_index_sequence<sizeof(Returned) / sizeof(Tensor)>());
}

Argument all_if_empty(const Dims& dims) { return dims.empty() ? Argument() : Argument(dims); }

}  // namespace

namespace linalg {

Tensor solve(const Tensor& a, const Tensor& b, bool left) {
  return named("linalg_solve", {a, b, left});
}
ResultAndInfo solve_ex(const Tensor& a, const Tensor& b, bool left) {
  return named<ResultAndInfo>("linalg_solve_ex", {a, b, left, false});
}
Tensor solve_triangular(const Tensor& a, const Tensor& b, bool upper, bool left,
                        bool unitriangular) {
  return named("linalg_solve_triangular", {a, b, upper, left, unitriangular});
}
Tensor lu_solve(const Tensor& factors, const Tensor& pivots, const Tensor& b, bool left,
                bool adjoint) {
  return named("linalg_lu_solve", {factors, pivots, b, left, adjoint});
}
Tensor ldl_solve(const Tensor& factors, const Tensor& pivots, const Tensor& b, bool hermitian) {
  return named("linalg_ldl_solve", {factors, pivots, b, hermitian});
}
LeastSquares lstsq(const Tensor& a, const Tensor& b, std::optional<double> rcond,
                   std::string_view driver) {
  return named<LeastSquares>("linalg_lstsq", {a, b, rcond, driver});
}
Tensor tensorsolve(const Tensor& a, const Tensor& b, const Dims& dims) {
  return named("linalg_tensorsolve", {a, b, dims});
}

Tensor inv(const Tensor& a) { return named("linalg_inv", {a}); }
ResultAndInfo inv_ex(const Tensor& a) { return named<ResultAndInfo>("linalg_inv_ex", {a, false}); }
Tensor pinv(const Tensor& a, const RankOptions& options) {
  return named("linalg_pinv.atol_rtol_float", {a, options.atol, options.rtol, options.hermitian});
}
Tensor tensorinv(const Tensor& a, int64_t ind) { return named("linalg_tensorinv", {a, ind}); }

Tensor cholesky(const Tensor& a, bool upper) { return named("linalg_cholesky", {a, upper}); }
ResultAndInfo cholesky_ex(const Tensor& a, bool upper) {
  return named<ResultAndInfo>("linalg_cholesky_ex", {a, upper, false});
}
Lu lu(const Tensor& a) { return named<Lu>("linalg_lu", {a, true}); }
PackedFactors lu_factor(const Tensor& a) {
  return named<PackedFactors>("linalg_lu_factor", {a, true});
}
PackedFactorsAndInfo lu_factor_ex(const Tensor& a) {
  return named<PackedFactorsAndInfo>("linalg_lu_factor_ex", {a, true, false});
}
PackedFactors ldl_factor(const Tensor& a, bool hermitian) {
  return named<PackedFactors>("linalg_ldl_factor", {a, hermitian});
}
PackedFactorsAndInfo ldl_factor_ex(const Tensor& a, bool hermitian) {
  return named<PackedFactorsAndInfo>("linalg_ldl_factor_ex", {a, hermitian, false});
}
Qr qr(const Tensor& a, std::string_view mode) { return named<Qr>("linalg_qr", {a, mode}); }
Tensor householder_product(const Tensor& vectors, const Tensor& tau) {
  return named("linalg_householder_product", {vectors, tau});
}
Eigenpairs eigh(const Tensor& a, std::string_view uplo) {
  return named<Eigenpairs>("linalg_eigh", {a, uplo});
}
Tensor eigvalsh(const Tensor& a, std::string_view uplo) {
  return named("linalg_eigvalsh", {a, uplo});
}
Eigenpairs eig(const Tensor& a) { return named<Eigenpairs>("linalg_eig", {a}); }
Tensor eigvals(const Tensor& a) { return named("linalg_eigvals", {a}); }
Svd svd(const Tensor& a, bool full_matrices) {
  return named<Svd>("linalg_svd", {a, full_matrices, Argument()});
}
Tensor svdvals(const Tensor& a) { return named("linalg_svdvals", {a, Argument()}); }
Polar polar(const Tensor& a) { return named<Polar>("linalg_polar", {a}); }

Tensor matrix_exp(const Tensor& a) { return named("linalg_matrix_exp", {a}); }
Tensor matrix_power(const Tensor& a, int64_t n) { return named("linalg_matrix_power", {a, n}); }
Tensor matrix_sqrth(const Tensor& a) { return named("linalg_matrix_sqrth", {a}); }

Tensor det(const Tensor& a) { return named("linalg_det", {a}); }
SignAndLog slogdet(const Tensor& a) { return named<SignAndLog>("linalg_slogdet", {a}); }
Tensor matrix_rank(const Tensor& a, const RankOptions& options) {
  return named("linalg_matrix_rank.atol_rtol_float",
               {a, options.atol, options.rtol, options.hermitian});
}
Tensor cond(const Tensor& a, double ord) { return named("linalg_cond", {a, ord}); }
Tensor cond(const Tensor& a, std::string_view ord) { return named("linalg_cond.p_str", {a, ord}); }
Tensor matrix_norm(const Tensor& a, double ord, const Dims& dims, KeepDim keepdim) {
  return named("linalg_matrix_norm", {a, ord, dims, keepdim, Argument()});
}
Tensor matrix_norm(const Tensor& a, std::string_view ord, const Dims& dims, KeepDim keepdim) {
  return named("linalg_matrix_norm.str_ord", {a, ord, dims, keepdim, Argument()});
}
Tensor norm(const Tensor& x, std::optional<double> ord, const Dims& dims, KeepDim keepdim) {
  return named("linalg_norm", {x, ord, all_if_empty(dims), keepdim, Argument()});
}
Tensor diagonal(const Tensor& a, int64_t offset, int64_t dim1, int64_t dim2) {
  return named("linalg_diagonal", {a, offset, dim1, dim2});
}

Tensor cross(const Tensor& a, const Tensor& b, int64_t dim) {
  return named("linalg_cross", {a, b, dim});
}
Tensor vecdot(const Tensor& a, const Tensor& b, int64_t dim) {
  return named("linalg_vecdot", {a, b, dim});
}
Tensor multi_dot(const Tensors& factors) { return named("linalg_multi_dot", {factors}); }
Tensor vander(const Tensor& x, const std::optional<SymInt>& columns) {
  return named("linalg_vander", {x, columns});
}

}  // namespace linalg

Tensor cholesky_solve(const Tensor& b, const Tensor& factor, bool upper) {
  return named("cholesky_solve", {b, factor, upper});
}
Tensor cholesky_inverse(const Tensor& factor, bool upper) {
  return named("cholesky_inverse", {factor, upper});
}
linalg::Lu lu_unpack(const Tensor& factors, const Tensor& pivots) {
  return named<linalg::Lu>("lu_unpack", {factors, pivots, true, true});
}
linalg::Reflectors geqrf(const Tensor& a) { return named<linalg::Reflectors>("geqrf", {a}); }
Tensor ormqr(const Tensor& vectors, const Tensor& tau, const Tensor& other, bool left,
             bool transpose) {
  return named("ormqr", {vectors, tau, other, left, transpose});
}

}  // namespace taper
