#include <cmath>

#include "taper/ops/dtypes/complex.h"
#include "taper/ops/linalg/linalg.h"
#include "tests/ops/call_text.h"
#include "tests/ops/table.h"

namespace taper::test {
namespace {

/// Positive definite matrices, which stay symmetric under finite differences.
Tensor gram(const Tensor& x) {
  const Tensor product = matmul(x, transpose(x, -2, -1));
  return product + tril(triu(ones_like(product)));
}

Tensor int32(const Tensor& x) { return to(x, DType::Int32); }

/// The fields of a struct of tensors.
template <class Struct>
Tensors fields(const Struct& parts) {
  if constexpr (sizeof(Struct) == 2 * sizeof(Tensor)) {
    const auto& [a, b] = parts;
    return {a, b};
  } else if constexpr (sizeof(Struct) == 3 * sizeof(Tensor)) {
    const auto& [a, b, c] = parts;
    return {a, b, c};
  } else {
    const auto& [a, b, c, d] = parts;
    return {a, b, c, d};
  }
}

}  // namespace

// clang-format off
Rows linear_systems_rows() {
  return {
      {"solve", [](In x) { return linalg::solve(x[0], x[1]); }, {real({2, 2}), real({2, 2, 1})},
       {{{2, 2, 1}, {-0.0452381, -1.5881, 0.871769, 1.76156}}}},
      {"solve_vector", [](In x) { return fields(linalg::solve_ex(x[0], x[1])); }, {real({2, 2}),
       real({2})}, {{{2}, {-0.0452381, -1.5881}}, {{}, {0}}}},
      by_name("_linalg_solve_ex(#0, #1, False)", {real({2, 2}), real({1, 2})}, {{{1, 2}, {-0.233333,
              1.23333}}, {{2, 2}, {1.42188, -0.109375, 0.340659, -1.00962}}, {{2}, {2, 2}}, {{},
              {0}}}, CutsGradient),
      {"solve_triangular", [](In x) { return linalg::solve_triangular(x[0], x[1], false, false,
       true); }, {real({2, 2}), real({1, 2})}, {{{1, 2}, {1.48511, 0.109375}}}},
      by_name("triangular_solve(#0, #1, True, True)", {real({2, 1}), positive({2, 2})}, {{{2, 1},
              {0.260504, -0.844018}}, {{2, 2}, {1.85938, 1.29688, 0.703125, 1.64062}}}),
      {"inv", [](In x) { return linalg::inv(x[0]); }, {real({3, 3})}, {{{3, 3}, {0.829386, -1.23772,
       -0.658333, 0.25, -0.5, 0.25, 0.604825, 0.0535088, 0.408333}}}},
      {"inv_ex", [](In x) { return fields(linalg::inv_ex(x[0])); }, {real({2, 2})}, {{{2, 2},
       {-0.0761905, 0.729252, -0.990476, 0.337415}}, {{}, {0}}}},
      by_name("inverse(#0)", {real({2, 2})}, {{{2, 2}, {-0.0761905, 0.729252, -0.990476,
              0.337415}}}),
      {"tensorinv", [](In x) { return linalg::tensorinv(unsqueeze(x[0], 0)); }, {real({2, 2})},
       {{{2, 1, 2}, {-0.0761905, 0.729252, -0.990476, 0.337415}}}},
      {"tensorsolve", [](In x) { return linalg::tensorsolve(x[0], x[1], {0}); }, {real({2, 2}),
       real({2})}, {{{2}, {-0.233333, 1.23333}}}},
      {"lu", [](In x) { return fields(linalg::lu(x[0])); }, {real({3, 2})}, {{{3, 3}, {0, 1, 0, 0,
       0, 1, 1, 0, 0}}, {{3, 2}, {1, 0, -0.295238, 1, -0.866667, -0.75816}}, {{2, 2}, {-1.64062,
       0.828125, 0, -0.802381}}}},
      {"lu_factor", [](In x) { return fields(linalg::lu_factor(x[0])); }, {real({2, 3})}, {{{2, 3},
       {0.484375, -1.04688, 1.42188, -0.225806, -1.87702, 1.14919}}, {{2}, {1, 2}}}},
      {"lu_factor_ex", [](In x) { return fields(linalg::lu_factor_ex(x[0])); }, {real({2, 2})},
       {{{2, 2}, {1.42188, -0.109375, 0.340659, -1.00962}}, {{2}, {2, 2}}, {{}, {0}}}},
      by_name("_lu_with_info(#0)", {real({2, 2})}, {{{2, 2}, {1.42188, -0.109375, 0.340659,
              -1.00962}}, {{2}, {2, 2}}, {{}, {0}}}),
      {"lu_unpack", [](In x) { return fields(lu_unpack(x[0], int32(x[1]))); }, {real({2, 2}),
       given({2}, {2, 2})}, {{{2, 2}, {0, 1, 1, 0}}, {{2, 2}, {1, 0, 1.42188, 1}}, {{2, 2},
       {0.484375, -1.04688, 0, -0.109375}}}},
      {"lu_solve", [](In x) { return linalg::lu_solve(x[0], int32(x[1]), x[2], false); },
       {positive({2, 2}), given({2}, {2, 2}), real({1, 2})}, {{{1, 2}, {1.65634, -3.77064}}}},
      by_name("lu_solve(#0, #1, _to_copy(#2, int32))", {real({2, 1}), positive({2, 2}), given({2},
              {2, 2})}, {{{2, 1}, {-1.08188, 0.743899}}}),
      {"cholesky", [](In x) { return linalg::cholesky(gram(x[0]), true); }, {real({3, 3})}, {{{3,
       3}, {2.08622, 1.3623, -0.889512, 0, 1.59171, -0.888322, 0, 0, 1.75682}}}, Float64Only},
      {"cholesky_ex", [](In x) { return fields(linalg::cholesky_ex(gram(x[0]))); }, {real({2, 2})},
       {{{2, 2}, {1.52662, 0, 0.526145, 1.66038}}, {{}, {0}}}, Float64Only},
      {"cholesky_solve", [](In x) { return cholesky_solve(x[0], tril(x[1])); }, {real({2, 1}),
       positive({2, 2})}, {{{2, 1}, {0.312912, -0.456984}}}},
      {"cholesky_inverse", [](In x) { return cholesky_inverse(triu(x[0]), true); }, {positive({2,
       2})}, {{{2, 2}, {0.746987, -0.417542, -0.417542, 0.690842}}}},
      {"ldl_factor", [](In x) { return fields(linalg::ldl_factor(detach(x[0]))); }, {real({2, 2})},
       {{{2, 2}, {0.484375, 0, 1.42188, -0.109375}}, {{2}, {-2, -2}}}, CutsGradient},
      {"ldl_factor_ex", [](In x) { return fields(linalg::ldl_factor_ex(detach(x[0]))); }, {real({3,
       3})}, {{{3, 3}, {0.484375, 0, 0, -0.225806, -1.66532, 0, -1.45161, -0.964891, 0.76415}},
       {{3}, {1, 2, 3}}, {{}, {0}}}, CutsGradient},
      {"ldl_solve", [](In x) { return linalg::ldl_solve(detach(x[0]), int32(x[1]), detach(x[2])); },
       {positive({2, 2}), given({2}, {2, 2}), real({2, 1})}, {{{2, 1}, {-2.85735, 5.93511}}},
       CutsGradient},
      {"check_errors", [](In x) {
         run_call_text("_linalg_check_errors(_to_copy(#0, int32), 'inv', False)", x);
         return x[0] + 1;
       }, {given({2}, {0})}, {{{2}, {1, 1}}}},
  };
}

Rows matrix_functions_rows() {
  return {
      {"det", [](In x) { return linalg::det(x[0]); }, {real({3, 3})}, {{{}, {-2.22656}}}},
      by_name("det(#0)", {real({2, 2, 2})}, {{{2}, {1.43555, -2.31445}}}),
      by_name("_linalg_det(#0)", {real({2, 2})}, {{{}, {1.43555}}, {{2, 2}, {-1.04688, -0.109375,
              -0.462687, 1.37127}}, {{2}, {2, 2}}}, CutsGradient | ReadsLayout),
      {"slogdet", [](In x) { return fields(linalg::slogdet(x[0])); }, {real({2, 2})}, {{{}, {1}},
       {{}, {0.361546}}}},
      by_name("_linalg_slogdet(#0)", {real({2, 2})}, {{{}, {1}}, {{}, {0.361546}}, {{2, 2},
              {-1.04688, -0.109375, -0.462687, 1.37127}}, {{2}, {2, 2}}}, CutsGradient |
              ReadsLayout),
      by_name("slogdet(#0)", {real({2, 2})}, {{{}, {1}}, {{}, {0.361546}}}),
      by_name("logdet(#0)", {real({2, 2, 2})}, {{{2}, {0.361546, NAN}}}),
      {"matrix_power", [](In x) { return linalg::matrix_power(x[0], -3); }, {real({2, 2})}, {{{2,
       2}, {-0.134094, -0.458233, 0.622376, -0.393987}}}},
      {"matrix_exp", [](In x) { return linalg::matrix_exp(x[0]); }, {real({2, 2})}, {{{2, 2},
       {0.73589, -0.988005, 1.34192, 0.175529}}}},
      by_name("matrix_exp_backward(#0, #1)", {real({2, 2}), real({2, 2})}, {{{2, 2}, {0.242767,
              1.4208, -2.312, -0.867792}}}),
      {"matrix_sqrth", [](In x) { return linalg::matrix_sqrth(gram(x[0])); }, {real({2, 2})}, {{{2,
       2}, {1.50623, 0.248665, 0.248665, 1.72391}}}, Float64Only},
      {"polar", [](In x) { return fields(linalg::polar(x[0])); }, {real({3, 2})}, {{{3, 2},
       {-0.0256347, -0.889596, 0.745601, 0.286854, -0.665899, 0.355434}}, {{2, 2}, {2.14023,
       -0.606162, -0.606162, 1.19427}}}},
      by_name("chain_matmul([#0, #1])", {real({2, 3}), real({3, 2})}, {{{2, 2}, {1.59448, 1.77856,
              1.7522, -0.0861816}}}),
  };
}

Rows orthogonal_rows() {
  return {
      {"qr", [](In x) { return fields(linalg::qr(x[0])); }, {real({3, 2})}, {{{3, 2}, {-0.217754,
       0.862915, -0.639215, -0.479178, 0.737555, -0.160522}}, {{2, 2}, {-2.22441, 0.908664, 0,
       -0.983886}}}},
      {"qr_wide", [](In x) { return fields(linalg::qr(x[0])); }, {real({2, 3})}, {{{2, 2},
       {-0.975441, 0.220261, 0.220261, 0.975441}}, {{2, 3}, {-0.49657, 0.659799, -1.20455, 0,
       -1.83092, 1.12097}}}},
      {"qr_triangle", [](In x) { return fields(linalg::qr(detach(x[0]), "r")); }, {real({2, 2})},
       {{{0}, {}}, {{2, 2}, {-1.50211, 0.44111, 0, 0.955684}}}, CutsGradient},
      {"geqrf", [](In x) { return fields(geqrf(detach(x[0]))); }, {real({3, 2})}, {{{3, 2},
       {-2.22441, 0.908664, 0.524913, -0.983886, -0.605668, -0.187419}}, {{2}, {1.21775, 1.93213}}},
       CutsGradient},
      {"householder_product", [](In x) { return linalg::householder_product(x[0], x[1]); },
       {real({3, 2}), real({2})}, {{{3, 2}, {-0.640625, -2.32142, -2.33276, -2.41014, 2.69165,
       3.718}}}},
      by_name("orgqr(#0, #1)", {real({2, 2}), real({2})}, {{{2, 2}, {-0.640625, -2.07762, -2.33276,
              -2.06349}}}),
      {"ormqr", [](In x) { return ormqr(x[0], x[1], x[2], false); }, {real({3, 2}), real({2}),
       real({1, 3})}, {{{1, 3}, {-2.89662, -1.24497, 2.42776}}}},
      {"lstsq", [](In x) { return fields(linalg::lstsq(x[0], x[1], {}, "gels")); }, {real({3, 2}),
       real({3})}, {{{2}, {0.00270105, -1.61762}}, {{1}, {0.0140878}}, {{0}, {}}, {{0}, {}}},
       ReadsSizes},
      {"pinv", [](In x) { return linalg::pinv(x[0]); }, {real({2, 3})}, {{{3, 2}, {0.594381,
       -0.530662, 0.339243, -0.768503, 0.750587, -0.385046}}}},
      by_name("linalg_pinv.atol_rtol_tensor(detach(#0), #1)", {real({2, 2}), given({}, {1.})}, {{{2,
              2}, {0.311211, 0.475929, -0.142113, -0.217331}}}, CutsGradient),
      by_name("linalg_pinv.rcond_tensor(add.Tensor(#0, t(#0)), #1, True)", {real({2, 2}), given({},
              {0.01})}, {{{2, 2}, {0.620499, 1.06371, 1.06371, -2.74792}}}, Float64Only),
      by_name("linalg_pinv(#0, 0.01)", {real({2, 2})}, {{{2, 2}, {-0.0761905, 0.729252, -0.990476,
              0.337415}}}),
      by_name("pinverse(#0)", {real({2, 2})}, {{{2, 2}, {-0.0761905, 0.729252, -0.990476,
              0.337415}}}),
      {"matrix_rank", [](In x) { return linalg::matrix_rank(x[0]); }, {real({2, 3})}, {{{}, {2}}}},
      by_name("linalg_matrix_rank(#0, 1.)", {real({2, 2})}, {{{}, {1}}}),
      by_name("linalg_matrix_rank.tol_tensor(#0, #1, True)", {real({2, 2}), given({}, {1.})}, {{{},
              {2}}}),
      by_name("linalg_matrix_rank.atol_rtol_tensor(#0, None, #1)", {real({2, 2}), given({}, {0.1})},
              {{{}, {2}}}),
  };
}

Rows spectra_rows() {
  return {
      {"eigh", [](In x) { return fields(linalg::eigh(gram(x[0]))); }, {real({3, 3})}, {{{3},
       {1.35058, 2.68989, 9.36798}}, {{3, 3}, {0.544435, 0.628658, -0.55532, -0.778666, 0.132626,
       -0.613262, -0.311882, 0.76629, 0.56172}}}, Float64Only},
      {"eigvalsh", [](In x) { return linalg::eigvalsh(gram(x[0]), "U"); }, {real({2, 2})}, {{{2},
       {1.80534, 3.55892}}}, Float64Only},
      by_name("_linalg_eigh(add.Tensor(#0, t(#0)))", {real({2, 2})}, {{{2}, {-0.327256, 1.07726}},
              {{2, 2}, {0.277949, -0.960596, -0.960596, -0.277949}}}, Float64Only),
      {"eig", [](In x) { return view_as_real(linalg::eig(detach(x[0])).vectors); }, {real({2, 2})},
       {{{2, 2, 2}, {0.158454, 0.631619, 0.158454, -0.631619, 0.758913, 0, 0.758913, 0}}},
       CutsGradient | Float64Only},
      {"eigvals", [](In x) { return view_as_real(linalg::eigvals(detach(x[0]))); }, {real({2, 2})},
       {{{2, 2}, {0.1875, 1.18338, 0.1875, -1.18338}}}, CutsGradient | Float64Only},
      by_name("view_as_real(_linalg_eigvals(detach(#0)))", {real({2, 2})}, {{{2, 2}, {0.1875,
              1.18338, 0.1875, -1.18338}}}, CutsGradient | Float64Only),
      {"svd", [](In x) { return fields(linalg::svd(x[0], false)); }, {real({3, 2})}, {{{3, 2},
       {-0.367184, 0.810687, -0.544212, -0.584842, 0.754327, -0.0273171}}, {{2}, {2.4361,
       0.898388}}, {{2, 2}, {-0.898658, 0.43865, -0.43865, -0.898658}}}},
      by_name("svd(#0)", {real({2, 3})}, {{{2, 2}, {0.704795, -0.709411, 0.709411, 0.704795}}, {{2},
              {2.49258, 0.727151}}, {{3, 2}, {0.105831, -0.578571, -0.762949, -0.568849, 0.637738,
              -0.584522}}}),
      by_name("_linalg_svd(#0, True)", {real({2, 2})}, {{{2, 2}, {-0.547282, -0.836948, -0.836948,
              0.547282}}, {{2}, {1.59966, 0.897406}}, {{2, 2}, {-0.909645, 0.415386, 0.415386,
              0.909645}}}),
      {"svdvals", [](In x) { return linalg::svdvals(x[0]); }, {real({2, 3})}, {{{2}, {2.49258,
       0.727151}}}},
      {"cond", [](In x) { return linalg::cond(x[0]); }, {real({2, 2})}, {{{}, {1.78254}}}},
      {"cond_of_frobenius", [](In x) { return linalg::cond(x[0], "fro"); }, {real({2, 2})}, {{{},
       {2.34354}}}},
      {"spectral_norm", [](In x) { return linalg::matrix_norm(x[0], -2, {2, 0}); }, {real({2, 1,
       3})}, {{{1}, {0.727151}}}},
      by_name("nuclear_norm(#0)", {real({2, 3})}, {{{}, {3.21973}}}),
      by_name("nuclear_norm.dim(#0, [1, 0], True)", {real({2, 3})}, {{{1, 1}, {3.21973}}}),
      by_name("frobenius_norm.dim(#0, [0, 1])", {real({2, 3})}, {{{}, {2.59648}}}),
  };
}
// clang-format on

}  // namespace taper::test
