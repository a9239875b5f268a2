// The sample of docs/linear-algebra.md.

#include "tests/manual/support.h"

namespace manual {
namespace {

TEST(LinearAlgebraPage, a_gaussian_process) {
  const Tensor places = tensor({0., 1., 3.});
  const Tensor distances = unsqueeze(places, -1) - places;
  const Tensor targets = tensor({1., 0.5, -1.}, {3, 1});
  const Tensor scale = scalar_tensor(2.).requires_grad_();

  // The log-likelihood of a Gaussian process, and its slope in the length scale.
  const Tensor kernel = exp(-square(distances / scale)) + (0.1 * eye(3));
  const Tensor factor = linalg::cholesky(kernel);
  const Tensor fit = sum(targets * cholesky_solve(targets, factor));
  const Tensor likelihood = (-0.5 * fit) - sum(log(linalg::diagonal(factor)));
  const Tensor slope = grad(likelihood, scale);

  const auto [values, vectors] = linalg::eigh(kernel);

  expect_values(likelihood, {-0.726328});
  expect_values(slope, {0.161553});
  expect_close(matmul(kernel, vectors), vectors * values);
}

}  // namespace
}  // namespace manual
