// The Cholesky factorization, and solves with its factor.

#include "taper/ops/linalg/factorizations/matrices.h"

namespace taper::detail {
using namespace matrices;
namespace {

/// The factor in one triangle, from that triangle of the matrix.
struct CholeskyFactor {
  static constexpr std::string_view schema =
      "prims::cholesky(Tensor a, bool upper) -> (Tensor factor, Tensor info)";
  static constexpr Form form = Form::Host;

  static TensorTypes infer(const Tensor& a, bool /*upper*/) {
    need_square_matrices(a);
    return {matrices_type(a, a.size(-2), a.size(-1)), info_type(a)};
  }

  static void run(const Results& results, const Tensor& a, bool upper) {
    lapack::cholesky(results, a, upper);
  }

  /// Hermitian, as the input is taken to be.
  static Tensor backward(const Tensor& grad, const Tensor& factor, bool upper) {
    if (upper) return backward(adjoint_of(grad), adjoint_of(factor), false);
    const Tensor lower = tril(matmul(adjoint_of(factor), grad));
    const Tensor middle = (lower + adjoint_of(tril(lower, -1))) * 0.5;
    return divide_right(divide_left(adjoint_of(factor), middle, true), factor, false);
  }

  static void vjp(Tape& tape, const Tensor& a, bool upper) {
    tape.gradient(a, backward, tape.result(), upper);
  }
};

Tensors cholesky_with_info(const Tensor& a, bool upper, bool check_errors) {
  check_square(a);
  Tensors parts = call<CholeskyFactor>(a, upper);
  if (check_errors) require_success(parts[1], Failure::NotPositiveDefinite);
  return parts;
}

Tensor cholesky_or_throw(const Tensor& a, bool upper) {
  return cholesky_with_info(a, upper, true).front();
}

/// It reads the lower triangle, but its gradient is that for any `factor` in `factor factor^H`, as
/// in PyTorch.
struct CholeskySubstitute {
  static constexpr std::string_view schema =
      "prims::cholesky_solve(Tensor factor, Tensor b) -> Tensor";

  static Tensor body(const Tensor& factor, const Tensor& b) {
    return divide_left(adjoint_of(factor), divide_left(factor, b, false), true);
  }

  static void vjp(Tape& tape, const Tensor& factor, const Tensor& b) {
    const auto rule = [](const Results& grads, std::span<const bool> needed,
                         Arguments saved) -> Results {
      const Tensor of_b = call<CholeskySubstitute>(saved[0].tensor(), grads[0]);
      if (!needed[0]) return {Tensor(), of_b};
      const Tensor outer = matmul(of_b, adjoint_of(saved[1].tensor()));
      return {-matmul(outer + adjoint_of(outer), saved[0].tensor()), of_b};
    };
    tape.gradients({factor, b}, rule, {factor, tape.needs(factor) ? tape.result() : Tensor()});
  }
};

Tensor solve_with_cholesky(const Tensor& b, const Tensor& factor, bool upper) {
  check_square(factor);
  check_system(factor, b);
  return call<CholeskySubstitute>(upper ? adjoint_of(factor) : factor, b);
}

Tensor invert_with_cholesky(const Tensor& factor, bool upper) {
  check_square(factor);
  const Tensor is_zero = diagonal_of(factor) == 0;
  const Tensor last_zero = amax(pad(is_zero * arange(1, factor.size(-1) + 1), {0, 1}), -1);
  require_success(to(last_zero, DType::Int32), Failure::Singular);
  // Rounding would leave the two triangles a little apart.
  return column_major(hermitian_part(solve_with_cholesky(identity_like(factor), factor, upper)));
}

}  // namespace

void register_cholesky(Registry& registry) {
  registry.add<CholeskyFactor, CholeskySubstitute>();

  Catalog catalog(registry);
  catalog.add("aten::linalg_cholesky(Tensor self, *, bool upper=False) -> Tensor",
              widened<cholesky_or_throw>, needs_float32);
  catalog.add(
      "aten::linalg_cholesky_ex(Tensor self, *, bool upper=False, bool check_errors=False) -> "
      "(Tensor L, Tensor info)",
      widened<cholesky_with_info>, needs_float32);
  catalog.add("aten::cholesky_solve(Tensor self, Tensor input2, bool upper=False) -> Tensor",
              widened<solve_with_cholesky>, needs_float32);
  catalog.add("aten::cholesky_inverse(Tensor self, bool upper=False) -> Tensor",
              widened<invert_with_cholesky>, needs_float32);
}

}  // namespace taper::detail
