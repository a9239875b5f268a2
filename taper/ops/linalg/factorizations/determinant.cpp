// Determinants, from LU factors. Each operator here takes the matrices only to give them a
// gradient.

#include <cmath>

#include "taper/ops/linalg/factorizations/matrices.h"

namespace taper::detail {
using namespace matrices;
namespace {

/// The diagonal of U, negated wherever rows were exchanged. Its product is the determinant.
Tensor signed_pivots(const Tensor& factors, const Tensor& pivots) {
  const Tensor values = diagonal_of(factors);
  return where(pivots == arange(1, pivots.size(-1) + 1), values, -values);
}

/// The conjugate of the determinant's derivative, which singular matrices have too.
struct Cofactors {
  static constexpr std::string_view schema =
      "prims::cofactors(Tensor a, Tensor factors, Tensor pivots) -> Tensor";

  /// The determinant times the inverse, with a tiny pivot in place of one that is zero. If that
  /// overflows, there are so many that the cofactors vanish.
  static Tensor body(const Tensor& a, const Tensor& factors, const Tensor& pivots) {
    const double tiny = std::ldexp(1.0, -dtype_traits(a.dtype()).digits - 8);
    const Tensor scale = sum(abs(triu(factors)), {-2, -1});
    const Tensor values = diagonal_of(factors);
    const Tensor is_zero = values == 0;
    const Tensor nudged =
        with_diagonal(factors, where(is_zero, unsqueeze(scale * tiny, -1), values));
    const Tensor cofactors = per_matrix(conj(prod(signed_pivots(nudged, pivots), -1))) *
                             solve_factored(a, nudged, pivots, identity_like(a), true);
    const Tensor has_overflowed =
        per_matrix(any(is_zero, -1) & isfinite(scale)) & ~isfinite(cofactors);
    // A matrix of one element has the cofactor 1, whatever that element is.
    return where(has_overflowed, to(scalar_tensor(a.size(-1) == 1), a.dtype()), cofactors);
  }

  static Tensor backward(const Tensor& grad, const Tensor& a, const Tensor& factors,
                         const Tensor& pivots, const Tensor& cofactors) {
    const Tensor solved = solve_factored(a, factors, pivots, grad, false);
    return (per_matrix(conj(sum(diagonal_of(solved), -1))) * cofactors) -
           matmul(cofactors, adjoint_of(solved));
  }

  static void vjp(Tape& tape, const Tensor& a, const Tensor& factors, const Tensor& pivots) {
    tape.gradient(a, backward, a, factors, pivots, tape.result());
  }
};

struct Determinant {
  static constexpr std::string_view schema =
      "prims::determinant(Tensor a, Tensor factors, Tensor pivots) -> Tensor";

  static Tensor body(const Tensor& /*a*/, const Tensor& factors, const Tensor& pivots) {
    return prod(signed_pivots(factors, pivots), -1);
  }

  static Tensor backward(const Tensor& grad, const Tensor& a, const Tensor& factors,
                         const Tensor& pivots) {
    return per_matrix(grad) * call<Cofactors>(a, factors, pivots);
  }

  static void vjp(Tape& tape, const Tensor& a, const Tensor& factors, const Tensor& pivots) {
    tape.gradient(a, backward, a, factors, pivots);
  }
};

struct LogDeterminant {
  static constexpr std::string_view schema =
      "prims::log_determinant(Tensor a, Tensor factors, Tensor pivots) -> (Tensor sign, Tensor "
      "logabsdet)";

  static std::array<Tensor, 2> body(const Tensor& /*a*/, const Tensor& factors,
                                    const Tensor& pivots) {
    const Tensor values = signed_pivots(factors, pivots);
    const Tensor sizes = abs(values);
    const Tensor signs =
        is_complex(values.dtype()) ? where(sizes == 0, 0, values / sizes) : sign(values);
    return {prod(signs, -1), sum(log(sizes), -1)};
  }

  static void vjp(Tape& tape, const Tensor& a, const Tensor& factors, const Tensor& pivots) {
    const auto rule = [](const Results& grads, std::span<const bool>, Arguments saved) -> Results {
      const Tensor& x = saved[0].tensor();
      Tensor factor = grads[1];
      if (grads[0].defined() && is_complex(x.dtype())) {
        const Tensor turn = imag(grads[0] * conj(saved[3].tensor()));
        factor = complex(or_zeros(grads[1], turn), turn);
      }
      if (!factor.defined()) return Results(1);
      return {per_matrix(factor) *
              solve_factored(x, saved[1].tensor(), saved[2].tensor(), identity_like(x), true)};
    };
    tape.gradients({a}, rule,
                   {a, factors, pivots, is_complex(a.dtype()) ? tape.result() : Tensor()});
  }
};

/// The results of a determinant of `a`, or of its transpose, and then the factors and their pivots.
template <class Definition>
Tensors determinant_with_parts(const Tensor& a, bool transposed) {
  check_square(a);
  const Tensor x = transposed ? matrix_transpose(a) : a;
  const Tensors lu = lu_factors(x);
  const auto results = call<Definition>(x, lu[0], lu[1]);
  if constexpr (std::is_same_v<Definition, Determinant>) {
    return {results, detach(lu[0]), lu[1]};
  } else {
    return {results[0], results[1], detach(lu[0]), lu[1]};
  }
}

/// PyTorch factors the transpose of real, contiguous matrices, and the gradients in its graphs rely
/// on that.
template <class Definition>
Tensors with_pytorchs_factors(const Tensor& a) {
  return determinant_with_parts<Definition>(a, !is_complex(a.dtype()) && a.is_contiguous());
}

// The transpose of row-major matrices is in LAPACK's order already.

Tensor determinant_of(const Tensor& a) {
  return determinant_with_parts<Determinant>(a, true).front();
}

Tensors sign_and_logdet(const Tensor& a) {
  const Tensors parts = determinant_with_parts<LogDeterminant>(a, true);
  return {parts[0], parts[1]};
}

Tensor logdet_of(const Tensor& a) {
  const Tensors parts = sign_and_logdet(a);
  if (is_complex(a.dtype())) return log(parts[0]) + parts[1];
  return where(parts[0] < 0, not_a_number, parts[1]);
}

}  // namespace

void register_determinant(Registry& registry) {
  registry.add<Cofactors, Determinant, LogDeterminant>();

  Catalog catalog(registry);
  catalog.add("aten::linalg_det(Tensor A) -> Tensor", widened<determinant_of>);
  catalog.add("aten::det(Tensor self) -> Tensor", widened<determinant_of>);
  catalog.add("aten::linalg_slogdet(Tensor A) -> (Tensor sign, Tensor logabsdet)",
              widened<sign_and_logdet>);
  catalog.add("aten::slogdet(Tensor self) -> (Tensor sign, Tensor logabsdet)",
              widened<sign_and_logdet>);
  catalog.add("aten::logdet(Tensor self) -> Tensor", widened<logdet_of>);
  catalog.add("aten::_linalg_det(Tensor A) -> (Tensor result, Tensor LU, Tensor pivots)",
              widened<with_pytorchs_factors<Determinant>>);
  catalog.add(
      "aten::_linalg_slogdet(Tensor A) -> (Tensor sign, Tensor logabsdet, Tensor LU, Tensor "
      "pivots)",
      widened<with_pytorchs_factors<LogDeterminant>>);
}

}  // namespace taper::detail
