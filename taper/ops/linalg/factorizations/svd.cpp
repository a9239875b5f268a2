// The singular value decomposition.

#include "taper/ops/linalg/factorizations/matrices.h"

namespace taper::detail {
using namespace matrices;
namespace {

/// The part of `grad` outside the span of the singular vectors, over the singular values. Square
/// vectors leave nothing outside, and must not divide by a singular value of zero.
Tensor outside_span(const Tensor& grad, const Tensor& vectors, const Tensor& inner,
                    const Tensor& values) {
  const Tensor is_tall = scalar_tensor(vectors.size(-2) > vectors.size(-1));
  return (grad - matmul(vectors, inner)) / unsqueeze(where(is_tall, values, infinity), -2);
}

struct SingularTriples {
  static constexpr std::string_view schema =
      "prims::svd(Tensor a, bool full) -> (Tensor s, Tensor u, Tensor vh)";
  static constexpr Form form = Form::Host;

  static TensorTypes infer(const Tensor& a, bool full) {
    need_matrices(a);
    const SymInt m = a.size(-2);
    const SymInt n = a.size(-1);
    const SymInt k = min(m, n);
    return {vectors_type(a, real_dtype(a.dtype()), k), matrices_type(a, m, full ? m : k),
            matrices_type(a, full ? n : k, n)};
  }

  static void run(const Results& results, const Tensor& a, bool /*full*/) {
    lapack::svd(results, a);
  }

  /// The vectors that only complete a basis are arbitrary, so their gradients are left out, as in
  /// PyTorch. Equal singular values make those of the others infinite.
  static Results backward(const Results& grads, std::span<const bool> /*needed*/, Arguments saved) {
    const Tensor& s = saved[0].tensor();
    const auto leading = [&](const Tensor& x) { return narrow(x, -1, 0, s.size(-1)); };
    const Tensor u = leading(saved[1].tensor());
    const Tensor v = leading(adjoint_of(saved[2].tensor()));
    if (!grads[1].defined() && !grads[2].defined())
      return {scaled_product(u, grads[0], adjoint_of(v))};

    const Tensor of_u = grads[1].defined() ? leading(grads[1]) : zeros_like(u);
    const Tensor of_v = grads[2].defined() ? leading(adjoint_of(grads[2])) : zeros_like(v);
    const Tensor along_u = matmul(adjoint_of(u), of_u);
    const Tensor along_v = matmul(adjoint_of(v), of_v);
    const Tensor by_column = unsqueeze(s, -2);
    const Tensor by_row = unsqueeze(s, -1);
    const Tensor turns =
        ((along_u - adjoint_of(along_u)) * by_column) + (by_row * (along_v - adjoint_of(along_v)));
    const Tensor gaps = with_diagonal((by_column - by_row) * (by_column + by_row), 1);
    Tensor of_s = or_zeros(grads[0], s);
    if (is_complex(u.dtype())) {
      require_any_phase(diagonal_of(along_u + along_v), sum(abs(of_u), -2) + sum(abs(of_v), -2));
      // A pair of vectors may turn against each other.
      if (grads[1].defined() && grads[2].defined())
        of_s = complex(of_s, imag(diagonal_of(along_u)) / s);
    }
    Tensor left = matmul(u, with_diagonal(turns / gaps, of_s));
    const auto may_be_tall = [](const Tensor& x) { return !always(x.size(-2) <= x.size(-1)); };
    if (grads[1].defined() && may_be_tall(u)) left = left + outside_span(of_u, u, along_u, s);
    const Tensor result = matmul(left, adjoint_of(v));
    if (!grads[2].defined() || !may_be_tall(v)) return {result};
    return {result + matmul(u, adjoint_of(outside_span(of_v, v, along_v, s)))};
  }

  static void vjp(Tape& tape, const Tensor& a, bool /*full*/) {
    const Results& results = tape.results();
    tape.gradients({a}, backward, {results[0], results[1], results[2]});
  }
};

struct SingularValues {
  static constexpr std::string_view schema = "prims::svdvals(Tensor a) -> Tensor";
  static constexpr Form form = Form::Host;

  static TensorTypes infer(const Tensor& a) { return {SingularTriples::infer(a, false).front()}; }

  static void run(const Results& results, const Tensor& a) { lapack::svd(results, a); }

  static Tensor backward(const Tensor& grad, const Tensor& a) {
    const Tensors parts = singular_triples(a);
    return scaled_product(parts[0], grad, parts[2]);
  }

  static void vjp(Tape& tape, const Tensor& a) { tape.gradient(a, backward, a); }
};

// A driver only chooses among cuSOLVER's algorithms, so these ignore it.
using SvdDriver = std::optional<std::string_view>;

Tensors triples_or_values(const Tensor& a, bool full, bool with_vectors, SvdDriver /*driver*/) {
  check_matrices(a);
  if (with_vectors) return singular_triples(a, full);
  return {absent_like(a), singular_values(a), absent_like(a)};
}

Tensors svd_of(const Tensor& a, bool full, SvdDriver driver) {
  return triples_or_values(a, full, true, driver);
}

Tensor svdvals_of(const Tensor& a, SvdDriver /*driver*/) {
  check_matrices(a);
  return singular_values(a);
}

/// `torch.svd` gives V itself, and square zeros for vectors that were not asked for.
Tensors older_svd(const Tensor& a, bool some, bool with_vectors) {
  const Tensors parts = triples_or_values(a, !some, with_vectors, {});
  if (with_vectors) return {parts[0], parts[1], adjoint_of(parts[2])};
  const auto blank = [&](const SymInt& n) { return zeros(joined(batch_of(a), {n, n}), a.dtype()); };
  return {blank(a.size(-2)), parts[1], blank(a.size(-1))};
}

}  // namespace

Tensors matrices::singular_triples(const Tensor& a, bool full_matrices) {
  const Tensors parts = call<SingularTriples>(a, full_matrices);
  return {parts[1], parts[0], parts[2]};
}

Tensor matrices::singular_values(const Tensor& a) {
  return is_tracked(a) ? singular_triples(a)[1] : call<SingularValues>(a)[0];
}

void register_svd(Registry& registry) {
  registry.add<SingularTriples, SingularValues>();

  Catalog catalog(registry);
  catalog.add(
      "aten::linalg_svd(Tensor A, bool full_matrices=True, *, str? driver=None) -> "
      "(Tensor U, Tensor S, Tensor Vh)",
      widened<svd_of>, needs_float32);
  catalog.add(
      "aten::_linalg_svd(Tensor A, bool full_matrices=False, bool compute_uv=True, *, "
      "str? driver=None) -> (Tensor U, Tensor S, Tensor Vh)",
      widened<triples_or_values>);
  catalog.add("aten::linalg_svdvals(Tensor A, *, str? driver=None) -> Tensor", widened<svdvals_of>,
              needs_float32);
  catalog.add(
      "aten::svd(Tensor self, bool some=True, bool compute_uv=True) -> (Tensor U, Tensor S, Tensor "
      "V)",
      widened<older_svd>, needs_float32);
}

}  // namespace taper::detail
