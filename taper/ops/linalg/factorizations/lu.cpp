// The LU factorization with partial pivoting, and solves with its factors.

#include "taper/ops/linalg/factorizations/matrices.h"

namespace taper::detail {
using namespace matrices;
namespace {

/// Row `i` of `L U` is row `rows[i]` of the matrix.
struct PivotedRows {
  static constexpr std::string_view schema =
      "prims::pivoted_rows(Tensor pivots, SymInt count) -> Tensor";
  static constexpr Form form = Form::Host;
  static constexpr bool differentiable = false;

  static TensorTypes infer(const Tensor& pivots, const SymInt& count) {
    need(pivots.dtype() == DType::Int32 && pivots.dim() >= 1, "int32 pivots");
    need(pivots.size(-1) <= count, "a row for each pivot");
    return {
        contiguous_type(DType::Int64, joined(sizes_between(pivots, 0, pivots.dim() - 1), {count}))};
  }

  static void run(const Results& results, const Tensor& pivots, const SymInt& /*count*/) {
    lapack::pivoted_rows(results, pivots);
  }
};

/// For each element of `x`, the row of the matrix from which its row came.
Tensor source_rows(const Tensor& pivots, const Tensor& x) {
  return expand(unsqueeze(call<PivotedRows>(pivots, x.size(-2)).front(), -1), x.sizes());
}

Tensor lower_factor(const Tensor& factors) {
  const Tensor columns = narrow(factors, -1, 0, min(factors.size(-2), factors.size(-1)));
  return tril(columns, -1) + identity_like(columns);
}

Tensor upper_factor(const Tensor& factors) {
  return triu(narrow(factors, -2, 0, min(factors.size(-2), factors.size(-1))));
}

struct LuFactor {
  static constexpr std::string_view schema =
      "prims::lu_factor(Tensor a) -> (Tensor factors, Tensor pivots, Tensor info)";
  static constexpr Form form = Form::Host;

  static TensorTypes infer(const Tensor& a) {
    need_matrices(a);
    return {matrices_type(a, a.size(-2), a.size(-1)),
            vectors_type(a, DType::Int32, min(a.size(-2), a.size(-1))), info_type(a)};
  }

  static void run(const Results& results, const Tensor& a) { lapack::lu_factor(results, a); }

  /// The leading square is `L1 U1`. The block to its right is `L1 U2`, and that below it is `L2
  /// U1`. At least one of those two is empty.
  static Tensor backward(const Tensor& grad, const Tensor& factors, const Tensor& pivots) {
    const SymInt m = factors.size(-2);
    const SymInt n = factors.size(-1);
    const SymInt k = min(m, n);
    const auto square = [&](const Tensor& x) { return narrow(narrow(x, -2, 0, k), -1, 0, k); };
    const auto right = [&](const Tensor& x) { return narrow(narrow(x, -2, 0, k), -1, k, n - k); };
    const auto below = [&](const Tensor& x) { return narrow(narrow(x, -2, k, m - k), -1, 0, k); };
    const Tensor both = adjoint_of(square(factors));
    const auto over_lower = [&](const Tensor& x) { return divide_left(both, x, true, true); };
    const auto over_upper = [&](const Tensor& x) { return divide_right(x, both, false); };

    const Tensor of_right = over_lower(right(grad));
    const Tensor of_below = over_upper(below(grad));
    const Tensor of_lower = square(grad) - matmul(of_right, adjoint_of(right(factors)));
    const Tensor of_upper = square(grad) - matmul(adjoint_of(below(factors)), of_below);
    const Tensor middle = tril(matmul(adjoint_of(lower_factor(square(factors))), of_lower), -1) +
                          triu(matmul(of_upper, adjoint_of(upper_factor(square(factors)))));
    const Tensor top = cat({over_upper(over_lower(middle)), of_right}, -1);
    const Tensor pivoted = cat({top, pad(of_below, {0, n - k})}, -2);
    return scatter(zeros_like(grad), -2, source_rows(pivots, grad), pivoted);
  }

  static void vjp(Tape& tape, const Tensor& a) {
    tape.gradient(a, backward, tape.results()[0], tape.results()[1]);
  }
};

/// The gradient of the matrix of a system, from its solution and the gradient of its right side.
Tensor gradient_of_system(const Tensor& x, const Tensor& of_b, bool adjoint) {
  return adjoint ? -matmul(x, adjoint_of(of_b)) : -matmul(of_b, adjoint_of(x));
}

Tensor solve_by_factors(const Tensor& factors, const Tensor& pivots, const Tensor& b, bool adjoint);

struct LuSubstitute {
  static constexpr std::string_view schema =
      "prims::lu_solve(Tensor factors, Tensor pivots, Tensor b, bool adjoint) -> Tensor";
  static constexpr Form form = Form::Host;

  static TensorTypes infer(const Tensor& factors, const Tensor& pivots, const Tensor& b,
                           bool /*adjoint*/) {
    need_square_matrices(factors);
    need_pivots(factors, pivots);
    need_right_sides(factors, b);
    return {matrices_type(b, b.size(-2), b.size(-1))};
  }

  static void run(const Results& results, const Tensor& factors, const Tensor& pivots,
                  const Tensor& b, bool adjoint) {
    lapack::lu_solve(results, factors, pivots, b, adjoint);
  }

  static Tensor gradient_of_factors(const Tensor& of_a, const Tensor& factors,
                                    const Tensor& pivots) {
    const Tensor of_product = gather(of_a, -2, source_rows(pivots, of_a));
    return tril(matmul(of_product, adjoint_of(upper_factor(factors))), -1) +
           triu(matmul(adjoint_of(lower_factor(factors)), of_product));
  }

  static void vjp(Tape& tape, const Tensor& factors, const Tensor& pivots, const Tensor& b,
                  bool adjoint) {
    const auto rule = [=](const Results& grads, std::span<const bool> needed,
                          Arguments saved) -> Results {
      const Tensor of_b =
          solve_by_factors(saved[0].tensor(), saved[1].tensor(), grads[0], !adjoint);
      if (!needed[0]) return {Tensor(), of_b};
      const Tensor of_a = gradient_of_system(saved[2].tensor(), of_b, adjoint);
      return {gradient_of_factors(of_a, saved[0].tensor(), saved[1].tensor()), of_b};
    };
    tape.gradients({factors, b}, rule,
                   {factors, pivots, tape.needs(factors) ? tape.result() : Tensor()});
  }
};

Tensor solve_by_factors(const Tensor& factors, const Tensor& pivots, const Tensor& b,
                        bool adjoint) {
  const auto [all_factors, sides] = with_one_batch(factors, b);
  const Tensor all_pivots = expand(pivots, sizes_between(all_factors, 0, all_factors.dim() - 1));
  return call<LuSubstitute>(all_factors, all_pivots, sides, adjoint).front();
}

/// The gradient goes straight to `a`, so derivatives of every order share one factorization.
struct SolveFactored {
  static constexpr std::string_view schema =
      "prims::solve_factored(Tensor a, Tensor factors, Tensor pivots, Tensor b, bool adjoint) -> "
      "Tensor";

  static Tensor body(const Tensor& /*a*/, const Tensor& factors, const Tensor& pivots,
                     const Tensor& b, bool adjoint) {
    return solve_by_factors(factors, pivots, b, adjoint);
  }

  static void vjp(Tape& tape, const Tensor& a, const Tensor& factors, const Tensor& pivots,
                  const Tensor& b, bool adjoint) {
    const auto rule = [=](const Results& grads, std::span<const bool> needed,
                          Arguments saved) -> Results {
      const Tensor of_b = solve_factored(saved[0].tensor(), saved[1].tensor(), saved[2].tensor(),
                                         grads[0], !adjoint);
      return {needed[0] ? gradient_of_system(saved[3].tensor(), of_b, adjoint) : Tensor(), of_b};
    };
    tape.gradients({a, b}, rule, {a, factors, pivots, tape.needs(a) ? tape.result() : Tensor()});
  }
};

Tensors factor_with_info(const Tensor& a, bool pivot, bool check_errors) {
  check_matrices(a);
  if (!pivot) fail<ValueError>("pivot=False is unsupported, as in PyTorch on the CPU.");
  Tensors parts = lu_factors(a);
  if (check_errors) require_success(parts[2], Failure::Singular);
  return parts;
}

Tensors factor_or_throw(const Tensor& a, bool pivot) {
  const Tensors parts = factor_with_info(a, pivot, true);
  return {parts[0], parts[1]};
}

/// The older name never throws for a pivot of zero.
Tensors factor_unchecked(const Tensor& a, bool pivot, bool /*check_errors*/) {
  return factor_with_info(a, pivot, false);
}

Tensors unpack_factors(const Tensor& factors, const Tensor& pivots, bool unpack_data,
                       bool unpack_pivots) {
  check_matrices(factors);
  Tensor permutation = absent_like(factors);
  if (unpack_pivots) {
    check_pivots(factors, pivots);
    const Tensor rows = call<PivotedRows>(pivots, factors.size(-2)).front();
    permutation =
        to(unsqueeze(arange(factors.size(-2)), -1) == unsqueeze(rows, -2), factors.dtype());
  }
  if (!unpack_data) return {permutation, absent_like(factors), absent_like(factors)};
  return {permutation, fresh(lower_factor(factors)), fresh(upper_factor(factors))};
}

Tensors three_factors(const Tensor& a, bool pivot) {
  const Tensors parts = factor_with_info(a, pivot, false);
  return unpack_factors(parts[0], parts[1], true, true);
}

Tensor solve_with_lu(const Tensor& factors, const Tensor& pivots, const Tensor& b, bool left,
                     bool adjoint) {
  check_square(factors);
  check_pivots(factors, pivots);
  check_system(factors, b, left);
  if (left) return solve_by_factors(factors, pivots, b, adjoint);
  return adjoint_of(solve_by_factors(factors, pivots, adjoint_of(b), !adjoint));
}

Tensor solve_side_with_lu(const Tensor& b, const Tensor& factors, const Tensor& pivots) {
  return solve_with_lu(factors, pivots, b, true, false);
}

}  // namespace

Tensors matrices::lu_factors(const Tensor& a) { return call<LuFactor>(a); }

Tensor matrices::solve_factored(const Tensor& a, const Tensor& factors, const Tensor& pivots,
                                const Tensor& b, bool adjoint) {
  return call<SolveFactored>(a, factors, pivots, b, adjoint);
}

void register_lu(Registry& registry) {
  registry.add<PivotedRows, LuFactor, LuSubstitute, SolveFactored>();

  Catalog catalog(registry);
  catalog.add("aten::linalg_lu(Tensor A, *, bool pivot=True) -> (Tensor P, Tensor L, Tensor U)",
              widened<three_factors>);
  catalog.add("aten::linalg_lu_factor(Tensor A, *, bool pivot=True) -> (Tensor LU, Tensor pivots)",
              widened<factor_or_throw>);
  catalog.add(
      "aten::linalg_lu_factor_ex(Tensor A, *, bool pivot=True, bool check_errors=False) -> "
      "(Tensor LU, Tensor pivots, Tensor info)",
      widened<factor_with_info>);
  catalog.add(
      "aten::_lu_with_info(Tensor self, bool pivot=True, bool check_errors=True) -> "
      "(Tensor LU, Tensor pivots, Tensor info)",
      widened<factor_unchecked>, needs_float32);
  catalog.add(
      "aten::lu_unpack(Tensor LU_data, Tensor LU_pivots, bool unpack_data=True, "
      "bool unpack_pivots=True) -> (Tensor P, Tensor L, Tensor U)",
      unpack_factors);
  catalog.add(
      "aten::linalg_lu_solve(Tensor LU, Tensor pivots, Tensor B, *, bool left=True, "
      "bool adjoint=False) -> Tensor",
      widened<solve_with_lu>);
  catalog.add("aten::lu_solve(Tensor self, Tensor LU_data, Tensor LU_pivots) -> Tensor",
              widened<solve_side_with_lu>, needs_float32);
}

}  // namespace taper::detail
