// Powers, exponentials and square roots of matrices, and the polar decomposition.

#include "taper/ops/linalg/factorizations/matrices.h"
#include "taper/ops/linalg/linalg.h"

namespace taper::detail {
using namespace matrices;
namespace {

Tensor power_of_matrices(const Tensor& a, int64_t exponent) {
  check_square(to(detach(a), floating_dtype(a)));
  // The identity keeps a history, with a gradient of zero.
  if (exponent == 0) return copy_(fresh(a), identity_like(a));
  Tensor power = exponent < 0 ? linalg::inv(a) : a;
  Tensor product;
  for (int64_t left = exponent; left != 0; left /= 2) {
    if (left % 2 != 0) product = product.defined() ? matmul(product, power) : power;
    if (left / 2 != 0) power = matmul(power, power);
  }
  return product.is_same(a) ? fresh(a) : product;
}

/// The result is in row-major order, as in PyTorch.
struct MatrixExp {
  static constexpr std::string_view schema = "prims::matrix_exp(Tensor a) -> Tensor";
  static constexpr Form form = Form::Host;

  static TensorTypes infer(const Tensor& a) {
    need_square_matrices(a);
    return {contiguous_type(a.dtype(), a.sizes())};
  }

  static void run(const Results& results, const Tensor& a) { lapack::matrix_exp(results, a); }

  /// The upper right block of the exponential of [[A^H, G], [0, A^H]]. It is linear in G, which is
  /// scaled so that a large one costs no accuracy.
  static Tensor backward(const Tensor& grad, const Tensor& a) {
    const SymInt n = a.size(-1);
    const Tensor size = sum(abs(detach(grad)), {-2, -1}, KeepDim::Yes);
    const Tensor scale = where(size > 1, size, 1);
    const Tensor adjoint = adjoint_of(a);
    const Tensor blocks = cat({cat({adjoint, grad / scale}, -1), pad(adjoint, {n, 0})}, -2);
    return narrow(narrow(call<MatrixExp>(blocks).front(), -2, 0, n), -1, n, n) * scale;
  }

  static void vjp(Tape& tape, const Tensor& a) { tape.gradient(a, backward, a); }
};

Tensor exponential_of(const Tensor& a) {
  check_square(a);
  return call<MatrixExp>(a).front();
}

Tensor exponential_gradient(const Tensor& a, const Tensor& grad) {
  check_square(a);
  check_same_dtype(a, "the input", grad, "the gradient");
  return MatrixExp::backward(grad, a);
}

/// `y` with `h y + y h = b`, for a positive definite `h`. Differentiating its eigenvectors instead
/// would fail for equal eigenvalues.
struct Lyapunov {
  static constexpr std::string_view schema = "prims::lyapunov(Tensor h, Tensor b) -> Tensor";

  static Tensor body(const Tensor& h, const Tensor& b) {
    const Tensors pairs = hermitian_eigenpairs(h);
    const Tensor values = clamp(pairs[0], 0);
    const Tensor& vectors = pairs[1];
    const Tensor inner = matmul(adjoint_of(vectors), matmul(b, vectors));
    const Tensor solved = inner / (unsqueeze(values, -1) + unsqueeze(values, -2));
    return matmul(vectors, matmul(solved, adjoint_of(vectors)));
  }

  static void vjp(Tape& tape, const Tensor& h, const Tensor& b) {
    const auto rule = [](const Results& grads, std::span<const bool> needed,
                         Arguments saved) -> Results {
      const Tensor of_b = call<Lyapunov>(saved[0].tensor(), grads[0]);
      if (!needed[0]) return {Tensor(), of_b};
      const Tensor adjoint = adjoint_of(saved[1].tensor());
      return {-(matmul(of_b, adjoint) + matmul(adjoint, of_b)), of_b};
    };
    tape.gradients({h, b}, rule, {h, tape.result()});
  }
};

/// Negative eigenvalues count as zero, as in PyTorch.
struct HermitianRoot {
  static constexpr std::string_view schema = "prims::hermitian_root(Tensor a) -> Tensor";

  static Tensor body(const Tensor& a) {
    const Tensors pairs = hermitian_eigenpairs(a);
    return fresh(
        hermitian_part(scaled_product(pairs[1], sqrt(clamp(pairs[0], 0)), adjoint_of(pairs[1]))));
  }

  static Tensor backward(const Tensor& grad, const Tensor& root) {
    return call<Lyapunov>(root, hermitian_part(grad));
  }

  static void vjp(Tape& tape, const Tensor& a) { tape.gradient(a, backward, tape.result()); }
};

Tensor hermitian_root_of(const Tensor& a) {
  check_square(a);
  return call<HermitianRoot>(a);
}

struct PolarFactors {
  static constexpr std::string_view schema =
      "prims::polar_factors(Tensor a) -> (Tensor u, Tensor h)";

  static std::array<Tensor, 2> body(const Tensor& a) {
    const Tensors parts = singular_triples(a);
    const Tensor h = scaled_product(adjoint_of(parts[2]), parts[1], parts[2]);
    return {matmul(parts[0], parts[2]), fresh(hermitian_part(h))};
  }

  /// `h` is the square root of `A^H A`, and `u` turns within its span or leaves it.
  static Results backward(const Results& grads, std::span<const bool> /*needed*/, Arguments saved) {
    const Tensor& u = saved[0].tensor();
    const Tensor& h = saved[1].tensor();
    const Tensor of_u = or_zeros(grads[0], u);
    const Tensor of_h = or_zeros(grads[1], h);
    const Tensor along = matmul(adjoint_of(u), of_u);
    const Tensor sides = along - adjoint_of(along) + matmul(h, of_h + adjoint_of(of_h));
    const Tensor within = matmul(u, call<Lyapunov>(h, sides));
    if (!grads[0].defined() || always(u.size(-2) == u.size(-1))) return {within};
    return {within + matmul(of_u - matmul(u, along), inverse_and_info(h)[0])};
  }

  static void vjp(Tape& tape, const Tensor& a) {
    tape.gradients({a}, backward, {tape.results()[0], tape.results()[1]});
  }
};

Tensors polar_factors_of(const Tensor& a) {
  check_matrices(a);
  if (!expect(a.size(-2) >= a.size(-1)))
    fail<ShapeError>("{} must have at least as many rows as columns.", a.sizes());
  const auto [u, h] = call<PolarFactors>(a);
  return {u, h};
}

}  // namespace

void register_matrix_functions(Registry& registry) {
  registry.add<MatrixExp, Lyapunov, HermitianRoot, PolarFactors>();

  Catalog catalog(registry);
  catalog.add("aten::linalg_matrix_power(Tensor self, int n) -> Tensor", power_of_matrices,
              {.autocast = CastPolicy::Enter});
  catalog.add("aten::linalg_matrix_exp(Tensor self) -> Tensor", widened<exponential_of>);
  registry.add_synonym("aten::matrix_exp", "aten::linalg_matrix_exp");
  catalog.add("aten::matrix_exp_backward(Tensor self, Tensor grad) -> Tensor",
              widened<exponential_gradient>);
  catalog.add("aten::linalg_matrix_sqrth(Tensor self) -> Tensor", widened<hermitian_root_of>,
              needs_float32);
  catalog.add("aten::linalg_polar(Tensor A) -> (Tensor U, Tensor H)", widened<polar_factors_of>);
}

}  // namespace taper::detail
