// What the table's rows of linear algebra miss: bad matrices, large ones and batches.
// tests/python/test_linalg.py compares larger matrices with PyTorch's results.

#include "taper/autograd/grad.h"
#include "taper/compiler/aot/compile.h"
#include "taper/ops/dtypes/complex.h"
#include "taper/ops/linalg/linalg.h"
#include "taper/ops/ops.h"
#include "tests/ops/call_text.h"
#include "tests/support/expect.h"

namespace taper::test {
namespace {

/// A size for the loops across a batch, and one for LAPACK.
constexpr std::array tiny_and_large = {3, 12};

Tensor random_matrices(const Shape& sizes) {
  manual_seed(3);
  return randn(sizes, DType::Float64);
}

Tensor float64_identity(int64_t n) { return eye(n, {}, DType::Float64); }

/// The identity, with `value` at one place of the diagonal.
Tensor identity_with(int64_t n, int64_t place, double value) {
  return where((arange(n) == place) & (float64_identity(n) == 1), value, float64_identity(n));
}

TEST(Factorizations, a_failure_names_its_matrix_and_its_step) {
  for (const int64_t n : tiny_and_large) {
    const Tensor batch = stack({float64_identity(n), identity_with(n, 2, 0)});
    expect_values(linalg::inv_ex(batch).info, {0, 3});
    expect_values(linalg::cholesky_ex(batch).info, {0, 3});
    expect_values(linalg::ldl_factor_ex(batch).info, {0, 3});
    expect_values(linalg::cholesky_ex(identity_with(n, 1, nan)).info, {2});
    expect_error<ValueError>([&] { linalg::inv(batch); },
                             "linalg_inv: matrix 1 of the batch is singular: its pivot 3 is zero");
    expect_error<ValueError>([&] { linalg::cholesky(batch[1]); },
                             "the matrix is not positive definite: its leading minor of order 3");
    expect_error<ValueError>([&] { cholesky_inverse(batch); }, "its pivot 3 is zero");
  }
}

TEST(Factorizations, a_compiled_call_fails_even_if_it_drops_the_result) {
  const auto f = compile([](const Tensor& a) {
    linalg::cholesky(a);
    return a + 1;
  });
  f(float64_identity(3));
  expect_error<ValueError>([&] { f(-float64_identity(3)); }, "not positive definite");
}

TEST(Factorizations, infinities_and_nans_spread_or_are_refused) {
  for (const int64_t n : {3, 40}) {
    const Tensor with_nan = random_matrices({n, n}) + identity_with(n, 1, nan);
    const Tensor with_inf = random_matrices({n, n}) + identity_with(n, 1, inf);
    for (const Tensor& y :
         {linalg::inv(with_nan), linalg::det(with_nan), linalg::matrix_exp(with_nan),
          linalg::matrix_exp(with_inf), linalg::svdvals(with_inf), linalg::svd(with_inf).u}) {
      EXPECT_TRUE(all(isnan(y)).item<bool>());
    }
    EXPECT_TRUE(any(isnan(linalg::qr(with_nan).r)).item<bool>());
    expect_error<ValueError>([&] { linalg::svdvals(with_nan); }, "a NaN");
    expect_error<ValueError>([&] { linalg::eigh(with_inf); }, "an infinity");
    expect_error<ValueError>([&] { linalg::lstsq(with_inf, with_inf); }, "an infinity");
    for (const std::string_view driver : {"gels", "gelsy", "gelsd", "gelss"}) {
      for (const Tensor& b : {with_nan, with_inf}) {
        const Tensor x = linalg::lstsq(random_matrices({n, n}), b, {}, driver).solution;
        EXPECT_FALSE(any(isfinite(select(x, 1, 1))).item<bool>()) << driver;
      }
    }
  }
}

TEST(Factorizations, the_other_triangle_is_never_read) {
  for (const int64_t n : tiny_and_large) {
    const Tensor lower = tril(random_matrices({n, n})) + (n * float64_identity(n));
    const Tensor marked = where(triu(ones({n, n}), 1) == 1, nan, lower);
    expect_close(linalg::cholesky(marked).t(), linalg::cholesky(marked.t(), true));
    expect_close(linalg::eigvalsh(marked), linalg::eigvalsh(lower.t(), "U"));
    expect_close(linalg::solve_triangular(marked, lower, false), float64_identity(n));
  }
}

TEST(Factorizations, subnormal_pivots_are_divided_by) {
  for (const int64_t n : tiny_and_large) {
    const Tensor a = tril(ones({n, n}, DType::Float64));
    expect_close(linalg::lu(a * 0x1p-1040).l, a);
  }
}

TEST(Factorizations, tiny_qr_takes_lapacks_steps_at_any_scale) {
  for (const Shape& sizes : {Shape{5, 3, 3}, Shape{5, 7, 4}, Shape{5, 2, 6}}) {
    const Tensor dense = random_matrices(sizes);
    for (const Tensor& a : {dense, triu(dense), dense * 0}) {
      for (const double scale : {1., 1e-200, 1e200}) {
        const auto [q, r] = linalg::qr(a * scale, "complete");
        expect_close(r / scale, triu(geqrf(a).vectors));
        expect_close(matmul(q, r) / scale, a);
        expect_close(matmul(q, transpose(q, 1, 2)),
                     expand(float64_identity(sizes[1].value()), q.sizes()));
      }
    }
  }
}

TEST(Factorizations, pivots_out_of_range_are_refused) {
  for (const int64_t n : tiny_and_large) {
    const Tensor a = float64_identity(n);
    for (const int64_t pivot : {int64_t{0}, -n - 1, n + 1}) {
      const Tensor pivots = full({n}, pivot, DType::Int32);
      expect_error<ValueError>([&] { linalg::lu_solve(a, pivots, a); }, "must be from 1 to");
      expect_error<ValueError>([&] { linalg::ldl_solve(a, pivots, a); }, "must be from 1 to");
      expect_error<ValueError>([&] { lu_unpack(a, pivots); }, "must be from 1 to");
    }
    const Tensor unpaired = to(where(arange(n) == n - 1, -1, 1), DType::Int32);
    expect_error<ValueError>([&] { linalg::ldl_solve(a, unpaired, a); }, "two equal negative ones");
  }
}

TEST(Factorizations, a_tiny_matrix_gives_the_same_bits_in_any_batch) {
  const Tensor a =
      to(random_matrices({7, 4, 4}), DType::Float32) * unsqueeze(unsqueeze(arange(1, 8), -1), -1);
  const Tensor inverses = linalg::inv(a);
  const Tensor exponentials = linalg::matrix_exp(a);
  for (int64_t i = 0; i < 7; ++i) {
    expect_close(inverses[i], linalg::inv(a[i]), Tolerance());
    expect_close(exponentials[i], linalg::matrix_exp(a[i]), Tolerance());
  }
}

TEST(Factorizations, threads_share_a_batch_with_any_strides) {
  for (const int64_t n : tiny_and_large) {
    const Tensor a = permute(random_matrices({n, 5, n, 4000 / (n * n)}), {1, 3, 0, 2});
    expect_close(matmul(linalg::inv(a), a), expand(float64_identity(n), a.sizes()));
  }
}

TEST(Factorizations, least_squares_gives_the_shortest_solution_and_the_rank) {
  const Tensor a = ones({3, 2}, DType::Float64);
  const Tensor b = tensor({1., 2., 6.}, DType::Float64);
  for (const std::string_view driver : {"gelsy", "gelsd", "gelss"}) {
    const auto [x, residuals, rank, values] = linalg::lstsq(a, b, {}, driver);
    expect_values(x, {1.5, 1.5});
    expect_values(rank, {1});
    expect_values(residuals, driver == "gelsy" ? std::vector<double>() : std::vector{14.});
    EXPECT_EQ(values.numel().value(), driver == "gelsy" ? 0 : 2);
    expect_values(linalg::lstsq(a, zeros({3, 0}, DType::Float64), {}, driver).rank, {1});
    expect_values(linalg::lstsq(zeros({0, 2}), zeros({0, 1}), {}, driver).solution, {0, 0});
  }
  const Tensor deficient = a * tensor({1., 0.});
  expect_error<ValueError>([&] { linalg::lstsq(deficient, b, {}, "gels"); }, "full rank");
}

TEST(Factorizations, singular_matrices_have_cofactors) {
  const auto cofactors = [](const Tensor& a) { return slope_of("linalg_det(#0)", {a}); };
  expect_values(cofactors(zeros({1, 1})), {1});
  expect_values(cofactors(zeros({2, 2})), {0, 0, 0, 0});
  expect_values(cofactors(tensor({0., 1., 0., 0.}, {2, 2})), {0, 0, -1, 0});
  expect_close(cofactors(ones({8, 8})), zeros({8, 8}));
  expect_close(cofactors(identity_with(12, 4, 0)), float64_identity(12) - identity_with(12, 4, 0));
}

TEST(Factorizations, roots_have_second_derivatives_at_equal_eigenvalues) {
  const Tensor scale = scalar_tensor(4., DType::Float64).requires_grad_();
  const Tensor root = sum(linalg::matrix_sqrth(scale * float64_identity(2)));
  const Tensor slope = grad(root, scale, {.create_graph = true});
  expect_values(slope, {0.5});
  expect_values(grad(slope, scale), {-0.0625});
}

TEST(Factorizations, a_missing_gradient_is_an_error) {
  const auto expect_refusal = [](std::string_view call) {
    expect_error<AutogradError>([&] { slope_of(call, {random_matrices({3, 2})}); }, "no gradient");
  };
  expect_refusal("geqrf(#0)");
  expect_refusal("linalg_qr(#0, 'complete')");
  expect_refusal("linalg_ldl_factor(mm(#0, t(#0)))");
}

TEST(Factorizations, a_result_that_depends_on_a_phase_has_no_gradient) {
  const Tensor x = random_matrices({2, 3, 3}).requires_grad_();
  const Tensor a = complex(x[0], x[1]);
  for (const Tensor& vectors :
       {linalg::eig(a).vectors, linalg::eigh(a).vectors, linalg::svd(a).u}) {
    expect_error<AutogradError>([&] { grad(sum(imag(vectors)), x, {.retain_graph = true}); },
                                "phase");
  }
}

TEST(Factorizations, complex_least_squares_and_indefinite_systems_are_solved) {
  const Tensor x = random_matrices({2, 40, 30});
  const Tensor a = complex(x[0], x[1]);
  const Tensor identity = eye(30, {}, a.dtype());
  const auto expect_identity = [&](const Tensor& y) {
    expect_close(abs(y - identity), zeros({30, 30}, x.dtype()));
  };
  for (const std::string_view driver : {"gels", "gelsy", "gelsd", "gelss"})
    expect_identity(linalg::lstsq(a, a, {}, driver).solution);
  for (const bool hermitian : {false, true}) {
    const Tensor half = narrow(a, 0, 0, 30);
    const Tensor whole = half + (hermitian ? conj(half) : half).t();
    const auto [factors, pivots] = linalg::ldl_factor(whole, hermitian);
    expect_identity(linalg::ldl_solve(factors, pivots, whole, hermitian));
  }
}

TEST(Factorizations, values_alone_have_a_gradient) {
  const Tensor a = tensor({3., 0., 0., -1.}, {2, 2});
  expect_values(slope_of("prims::svdvals(#0)", {a}), {1, 0, 0, -1});
  expect_values(slope_of("prims::eigvalsh(#0, False)", {a}), {1, 0, 0, 1});
}

TEST(Factorizations, the_functions_of_norms_and_products_reach_their_operators) {
  const Tensor a = tensor({3., 0., 0., -4.}, {2, 2});
  expect_values(linalg::norm(a), {5});
  expect_values(linalg::norm(a, 2), {4});
  expect_values(linalg::norm(a, 1, 0), {3, 4});
  expect_values(linalg::matrix_norm(a, "nuc"), {7});
  expect_values(linalg::cond(a, -1), {0.75});
  expect_values(linalg::diagonal(a), {3, -4});
  expect_values(linalg::vecdot(a, a), {9, 16});
  expect_values(linalg::multi_dot({a, a, a}), {27, 0, 0, -64});
  expect_values(linalg::vander(scalar_tensor(2.), 3), {1, 2, 4});
  expect_values(linalg::cross(tensor({1., 0., 0.}), tensor({0., 1., 0.})), {0, 0, 1});
}

}  // namespace
}  // namespace taper::test
