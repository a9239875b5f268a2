// Eigenvalues and eigenvectors of general matrices.

#include "taper/ops/linalg/factorizations/matrices.h"

namespace taper::detail {
using namespace matrices;
namespace {

/// `V^-H middle V^H`, the gradient of a matrix from that of its diagonal form.
Tensor from_eigenbasis(const Tensor& vectors, const Tensor& middle) {
  const Tensors lu = lu_factors(vectors);
  return solve_factored(vectors, lu[0], lu[1], matmul(middle, adjoint_of(vectors)), true);
}

Tensor diagonal_matrices(const Tensor& values, const Tensor& model) {
  return with_diagonal(zeros_like(model), values);
}

/// Real matrices come as complex ones, and keep their real eigenvalues and conjugate pairs exact.
struct GeneralEigenpairs {
  static constexpr std::string_view schema =
      "prims::eig(Tensor a, bool is_real) -> (Tensor values, Tensor vectors)";
  static constexpr Form form = Form::Host;

  static TensorTypes infer(const Tensor& a, bool /*is_real*/) {
    need_square_matrices(a);
    need(is_complex(a.dtype()), "complex matrices");
    return {vectors_type(a, a.dtype(), a.size(-1)), matrices_type(a, a.size(-2), a.size(-1))};
  }

  static void run(const Results& results, const Tensor& a, bool is_real) {
    lapack::eig(results, a, is_real);
  }

  /// The vectors have length 1, so the part of a gradient along its own vector has no effect.
  static Results backward(const Results& grads, std::span<const bool> /*needed*/, Arguments saved) {
    const Tensor& values = saved[0].tensor();
    const Tensor& vectors = saved[1].tensor();
    if (!grads[1].defined())
      return {from_eigenbasis(vectors, diagonal_matrices(grads[0], vectors))};
    const Tensor along = sum(conj(vectors) * grads[1], -2);
    require_any_phase(along, sum(abs(grads[1]), -2));
    const Tensor inner =
        matmul(adjoint_of(vectors), grads[1] - (vectors * unsqueeze(real(along), -2)));
    const Tensor gaps = with_diagonal(conj(unsqueeze(values, -2) - unsqueeze(values, -1)), 1);
    return {from_eigenbasis(vectors, with_diagonal(inner / gaps, or_zeros(grads[0], values)))};
  }

  static void vjp(Tape& tape, const Tensor& a, bool /*is_real*/) {
    tape.gradients({a}, backward, {tape.results()[0], tape.results()[1]});
  }
};

struct GeneralEigenvalues {
  static constexpr std::string_view schema = "prims::eigvals(Tensor a, bool is_real) -> Tensor";
  static constexpr Form form = Form::Host;

  static TensorTypes infer(const Tensor& a, bool is_real) {
    return {GeneralEigenpairs::infer(a, is_real).front()};
  }

  static void run(const Results& results, const Tensor& a, bool is_real) {
    lapack::eig(results, a, is_real);
  }

  /// Computing them again with their vectors might give another order.
  static void vjp(Tape& tape, const Tensor& a, bool /*is_real*/) {
    refuse_gradient(tape, {a}, "prims::eigvals");
  }
};

template <class Definition>
Tensors general_eigen(const Tensor& a) {
  check_square(a);
  return call<Definition>(to(a, promote_types(compute_dtype(a.dtype()), DType::Complex64)),
                          !is_complex(a.dtype()));
}

Tensor general_eigenvalues(const Tensor& a) {
  return (is_tracked(a) ? general_eigen<GeneralEigenpairs> : general_eigen<GeneralEigenvalues>)(a)
      .front();
}

}  // namespace

void register_eig(Registry& registry) {
  registry.add<GeneralEigenpairs, GeneralEigenvalues>();

  Catalog catalog(registry);
  catalog.add("aten::linalg_eig(Tensor self) -> (Tensor eigenvalues, Tensor eigenvectors)",
              general_eigen<GeneralEigenpairs>, needs_float32);
  catalog.add("aten::linalg_eigvals(Tensor self) -> Tensor", general_eigenvalues, needs_float32);
  catalog.add("aten::_linalg_eigvals(Tensor self) -> Tensor", general_eigenvalues);
}

}  // namespace taper::detail
