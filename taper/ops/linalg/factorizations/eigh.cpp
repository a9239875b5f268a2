// Eigenvalues and eigenvectors of Hermitian matrices.

#include "taper/ops/linalg/factorizations/matrices.h"

namespace taper::detail {
using namespace matrices;
namespace {

struct HermitianEigenpairs {
  static constexpr std::string_view schema =
      "prims::eigh(Tensor a, bool upper) -> (Tensor values, Tensor vectors)";
  static constexpr Form form = Form::Host;

  static TensorTypes infer(const Tensor& a, bool /*upper*/) {
    need_square_matrices(a);
    return {vectors_type(a, real_dtype(a.dtype()), a.size(-1)),
            matrices_type(a, a.size(-2), a.size(-1))};
  }

  static void run(const Results& results, const Tensor& a, bool upper) {
    lapack::eigh(results, a, upper);
  }

  /// Hermitian, as the input is taken to be. Equal eigenvalues make that of the vectors infinite.
  static Results backward(const Results& grads, std::span<const bool> /*needed*/, Arguments saved) {
    const Tensor& values = saved[0].tensor();
    const Tensor& vectors = saved[1].tensor();
    if (!grads[1].defined()) return {scaled_product(vectors, grads[0], adjoint_of(vectors))};
    const Tensor inner = matmul(adjoint_of(vectors), grads[1]);
    if (is_complex(inner.dtype())) require_any_phase(diagonal_of(inner), sum(abs(grads[1]), -2));
    const Tensor gaps = with_diagonal(unsqueeze(values, -2) - unsqueeze(values, -1), 1);
    const Tensor middle =
        with_diagonal((inner - adjoint_of(inner)) * 0.5 / gaps, or_zeros(grads[0], values));
    return {matmul(vectors, matmul(middle, adjoint_of(vectors)))};
  }

  static void vjp(Tape& tape, const Tensor& a, bool /*upper*/) {
    tape.gradients({a}, backward, {tape.results()[0], tape.results()[1]});
  }
};

struct HermitianEigenvalues {
  static constexpr std::string_view schema = "prims::eigvalsh(Tensor a, bool upper) -> Tensor";
  static constexpr Form form = Form::Host;

  static TensorTypes infer(const Tensor& a, bool upper) {
    return {HermitianEigenpairs::infer(a, upper).front()};
  }

  static void run(const Results& results, const Tensor& a, bool upper) {
    lapack::eigh(results, a, upper);
  }

  static Tensor backward(const Tensor& grad, const Tensor& a, bool upper) {
    const Tensor vectors = hermitian_eigenpairs(a, upper)[1];
    return scaled_product(vectors, grad, adjoint_of(vectors));
  }

  static void vjp(Tape& tape, const Tensor& a, bool upper) { tape.gradient(a, backward, a, upper); }
};

bool names_upper(std::string_view triangle) {
  if (triangle == "U" || triangle == "u") return true;
  if (triangle == "L" || triangle == "l") return false;
  fail<ValueError>("UPLO is '{}', but must be 'L' or 'U'.", triangle);
}

Tensors eigenpairs_in(const Tensor& a, std::string_view triangle) {
  check_square(a);
  return hermitian_eigenpairs(a, names_upper(triangle));
}

Tensor eigenvalues_in(const Tensor& a, std::string_view triangle) {
  check_square(a);
  return hermitian_eigenvalues(a, names_upper(triangle));
}

Tensors eigenpairs_or_values(const Tensor& a, std::string_view triangle, bool with_vectors) {
  if (with_vectors) return eigenpairs_in(a, triangle);
  return {eigenvalues_in(a, triangle), absent_like(a)};
}

}  // namespace

Tensors matrices::hermitian_eigenpairs(const Tensor& a, bool upper) {
  return call<HermitianEigenpairs>(a, upper);
}

Tensor matrices::hermitian_eigenvalues(const Tensor& a, bool upper) {
  return is_tracked(a) ? hermitian_eigenpairs(a, upper)[0]
                       : call<HermitianEigenvalues>(a, upper)[0];
}

void register_eigh(Registry& registry) {
  registry.add<HermitianEigenpairs, HermitianEigenvalues>();

  Catalog catalog(registry);
  catalog.add(
      "aten::linalg_eigh(Tensor self, str UPLO=\"L\") -> (Tensor eigenvalues, Tensor eigenvectors)",
      widened<eigenpairs_in>, needs_float32);
  catalog.add("aten::linalg_eigvalsh(Tensor self, str UPLO=\"L\") -> Tensor",
              widened<eigenvalues_in>, needs_float32);
  catalog.add(
      "aten::_linalg_eigh(Tensor A, str UPLO=\"L\", bool compute_v=True) -> "
      "(Tensor eigenvalues, Tensor eigenvectors)",
      widened<eigenpairs_or_values>);
}

}  // namespace taper::detail
