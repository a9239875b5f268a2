// The QR factorization, and products of Householder reflections.

#include "taper/ops/linalg/factorizations/matrices.h"

namespace taper::detail {
using namespace matrices;
namespace {

struct QrFactor {
  static constexpr std::string_view schema =
      "prims::qr(Tensor a, bool complete) -> (Tensor q, Tensor r)";
  static constexpr Form form = Form::Host;

  static TensorTypes infer(const Tensor& a, bool complete) {
    need_matrices(a);
    const SymInt inner = complete ? a.size(-2) : min(a.size(-2), a.size(-1));
    return {matrices_type(a, a.size(-2), inner), matrices_type(a, inner, a.size(-1))};
  }

  static void run(const Results& results, const Tensor& a, bool /*complete*/) {
    lapack::qr(results, a);
  }

  /// The columns beyond the leading square of R are `Q^H` times those of the matrix.
  static Results backward(const Results& grads, std::span<const bool> /*needed*/, Arguments saved) {
    const Tensor& q = saved[0].tensor();
    const Tensor& r = saved[1].tensor();
    const SymInt k = r.size(-2);
    if (saved[2].scalar().to_bool().value() && !expect(k <= r.size(-1), Fault::Autograd)) {
      fail<AutogradError>(
          "the complete QR factorization of a tall matrix has no gradient. Use the reduced one.");
    }
    const auto square = [&](const Tensor& x) { return narrow(x, -1, 0, k); };
    const auto rest = [&](const Tensor& x) { return narrow(x, -1, k, r.size(-1) - k); };
    const Tensor of_r = or_zeros(grads[1], r);
    const Tensor of_q = or_zeros(grads[0], q) + matmul(q, matmul(rest(r), adjoint_of(rest(of_r))));
    const Tensor upper =
        triu(matmul(square(of_r), adjoint_of(square(r))) - matmul(adjoint_of(q), of_q));
    const Tensor mirrored = upper + adjoint_of(upper);
    const Tensor middle = with_diagonal(mirrored, diagonal_of(mirrored) * 0.5);
    const Tensor of_square = divide_right(of_q + matmul(q, middle), adjoint_of(square(r)), false);
    return {cat({of_square, matmul(q, rest(of_r))}, -1)};
  }

  static void vjp(Tape& tape, const Tensor& a, bool complete) {
    tape.gradients({a}, backward, {tape.results()[0], tape.results()[1], complete});
  }
};

struct Geqrf {
  static constexpr std::string_view schema =
      "prims::geqrf(Tensor a) -> (Tensor vectors, Tensor tau)";
  static constexpr Form form = Form::Host;

  static TensorTypes infer(const Tensor& a) {
    need_matrices(a);
    return {matrices_type(a, a.size(-2), a.size(-1)),
            vectors_type(a, a.dtype(), min(a.size(-2), a.size(-1)))};
  }

  static void run(const Results& results, const Tensor& a) { lapack::geqrf(results, a); }

  static void vjp(Tape& tape, const Tensor& a) {
    refuse_gradient(tape, {a}, "geqrf, which qr calls in the mode 'r',");
  }
};

Tensors reflectors_of(const Tensor& a) {
  check_matrices(a);
  return call<Geqrf>(a);
}

Tensors qr_in_mode(const Tensor& a, std::string_view mode) {
  check_matrices(a);
  if (mode == "reduced" || mode == "complete") return call<QrFactor>(a, mode == "complete");
  if (mode != "r")
    fail<ValueError>("the mode is '{}', but must be 'reduced', 'complete' or 'r'.", mode);
  const Tensor rows = narrow(call<Geqrf>(a)[0], -2, 0, min(a.size(-2), a.size(-1)));
  return {absent_like(a), column_major(triu(rows))};
}

void check_reflectors(const Tensor& packed, const Tensor& tau) {
  check_matrices(packed);
  check_same_dtype(packed, "the input", tau, "tau");
  check_rank(tau, "tau", packed.dim() - 1, packed.dim() - 1);
  if (!expect_equal(sizes_between(tau, 0, tau.dim() - 1), batch_of(packed)) ||
      !expect((tau.size(-1) <= packed.size(-1)) & (tau.size(-1) <= packed.size(-2)))) {
    fail<ShapeError>(
        "tau {} must have the batch of {}, and no more elements than its shorter side.",
        tau.sizes(), packed.sizes());
  }
}

/// `Q x`, or `Q^H x`. With the vectors as the columns of V, the product of the reflections is
/// `I - V T V^H`, and `T^-1` is `diag(1 / tau)` plus the part of `V^H V` above the diagonal. That
/// takes a fixed number of operators, which have gradients of any order.
Tensor reflected(const Tensor& packed, const Tensor& tau, const Tensor& x, bool adjoint) {
  const Tensor columns = narrow(packed, -1, 0, tau.size(-1));
  const Tensor v = tril(columns, -1) + identity_like(columns);
  const Tensor scaled = v * unsqueeze(tau, -2);
  const Tensor coupling = matmul(adjoint_of(v), scaled);
  if (!adjoint)
    return x - matmul(scaled, divide_left(coupling, matmul(adjoint_of(v), x), true, true));
  return x -
         matmul(v, divide_left(adjoint_of(coupling), matmul(adjoint_of(scaled), x), false, true));
}

Tensor product_of_reflections(const Tensor& packed, const Tensor& tau) {
  check_reflectors(packed, tau);
  if (!expect(packed.size(-2) >= packed.size(-1))) {
    fail<ShapeError>("{} must have at least as many rows as columns.", packed.sizes());
  }
  return column_major(reflected(packed, tau, identity_like(packed), false));
}

Tensor apply_reflections(const Tensor& packed, const Tensor& tau, const Tensor& other, bool left,
                         bool adjoint) {
  check_reflectors(packed, tau);
  check_same_dtype(packed, "the input", other, "the other factor");
  check_rank(other, "the other factor", packed.dim(), packed.dim());
  if (!expect_equal(batch_of(other), batch_of(packed)) ||
      !expect(other.size(left ? -2 : -1) == packed.size(-2))) {
    fail<ShapeError>("the other factor {} does not fit the reflections {}.", other.sizes(),
                     packed.sizes());
  }
  if (left) return column_major(reflected(packed, tau, other, adjoint));
  return column_major(adjoint_of(reflected(packed, tau, adjoint_of(other), !adjoint)));
}

}  // namespace

void register_qr(Registry& registry) {
  registry.add<QrFactor, Geqrf>();

  Catalog catalog(registry);
  catalog.add("aten::linalg_qr(Tensor A, str mode=\"reduced\") -> (Tensor Q, Tensor R)",
              widened<qr_in_mode>, needs_float32);
  catalog.add("aten::geqrf(Tensor self) -> (Tensor a, Tensor tau)", widened<reflectors_of>,
              needs_float32);
  catalog.add("aten::linalg_householder_product(Tensor input, Tensor tau) -> Tensor",
              widened<product_of_reflections>, needs_float32);
  catalog.add("aten::orgqr(Tensor self, Tensor input2) -> Tensor", widened<product_of_reflections>,
              needs_float32);
  catalog.add(
      "aten::ormqr(Tensor self, Tensor input2, Tensor input3, bool left=True, "
      "bool transpose=False) -> Tensor",
      widened<apply_reflections>, needs_float32);
}

}  // namespace taper::detail
