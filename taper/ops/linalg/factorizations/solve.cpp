// General linear systems and inverses.

#include "taper/ops/linalg/factorizations/matrices.h"

namespace taper::detail {
using namespace matrices;
namespace {

/// The solution, the LU factors, their pivots and the info.
Tensors solve_with_parts(const Tensor& a, const Tensor& b, bool left, bool check_errors) {
  check_square(a);
  const bool is_vector = holds_vectors(a, b);
  if (is_vector && !left) fail<ValueError>("left=False needs matrices on the right side.");
  const Tensor sides = is_vector ? unsqueeze(b, -1) : b;
  check_system(a, sides, left);
  const Tensors lu = lu_factors(a);
  if (check_errors) require_success(lu[2], Failure::Singular);
  const Tensor x = left ? solve_factored(a, lu[0], lu[1], sides, false)
                        : adjoint_of(solve_factored(a, lu[0], lu[1], adjoint_of(sides), true));
  return {is_vector ? squeeze(x, -1) : x, detach(lu[0]), lu[1], lu[2]};
}

Tensors solve_with_info(const Tensor& a, const Tensor& b, bool left, bool check_errors) {
  const Tensors parts = solve_with_parts(a, b, left, check_errors);
  return {parts.front(), parts.back()};
}

Tensor solve_or_throw(const Tensor& a, const Tensor& b, bool left) {
  return solve_with_parts(a, b, left, true).front();
}

/// Its gradient needs only the result.
struct Invert {
  static constexpr std::string_view schema =
      "prims::invert(Tensor a) -> (Tensor inverse, Tensor info)";

  static std::array<Tensor, 2> body(const Tensor& a) {
    const Tensors lu = lu_factors(a);
    return {solve_factored(a, lu[0], lu[1], identity_like(a), false), lu[2]};
  }

  static Tensor backward(const Tensor& grad, const Tensor& inverse) {
    const Tensor adjoint = adjoint_of(inverse);
    return -matmul(adjoint, matmul(grad, adjoint));
  }

  static void vjp(Tape& tape, const Tensor& a) { tape.gradient(a, backward, tape.result()); }
};

Tensors invert_with_info(const Tensor& a, bool check_errors) {
  check_square(a);
  const auto [inverse, info] = inverse_and_info(a);
  if (check_errors) require_success(info, Failure::Singular);
  return {inverse, info};
}

Tensor invert_or_throw(const Tensor& a) { return invert_with_info(a, true).front(); }

/// `x` as a square matrix, whose rows are its first `count` dimensions.
Tensor as_square_matrix(const Tensor& x, int64_t count) {
  if (count > x.dim()) fail<ShapeError>("{} has fewer than {} dimensions.", x.sizes(), count);
  const SymInt rows = numel(sizes_between(x, 0, count));
  if (!expect(rows == numel(sizes_between(x, count, x.dim())))) {
    fail<ShapeError>("the first {} dimensions of {} must have as many elements as the rest.", count,
                     x.sizes());
  }
  return reshape(x, {rows, rows});
}

Tensor invert_tensor(const Tensor& x, int64_t count) {
  if (count <= 0) fail<ValueError>("ind is {}, but must be positive.", count);
  const Tensor inverse = invert_or_throw(as_square_matrix(x, count));
  return reshape(inverse, joined(sizes_between(x, count, x.dim()), sizes_between(x, 0, count)));
}

Tensor solve_tensor(const Tensor& a, const Tensor& b, const OptionalDims& moved) {
  const Dims last = wrap_dims(moved.value_or(Dims()), a.dim());
  Dims order;
  for (int64_t d = 0; d < a.dim(); ++d) {
    if (std::ranges::count(last, d) == 0) order.push_back(d);
  }
  for (const int64_t d : last) order.push_back(d);
  const Tensor ordered = permute(a, order);
  const Tensor x =
      solve_or_throw(as_square_matrix(ordered, b.dim()), reshape(b, {b.numel()}), true);
  return reshape(x, sizes_between(ordered, b.dim(), a.dim()));
}

}  // namespace

std::array<Tensor, 2> matrices::inverse_and_info(const Tensor& a) { return call<Invert>(a); }

void register_solve(Registry& registry) {
  registry.add<Invert>();

  Catalog catalog(registry);
  catalog.add("aten::linalg_solve(Tensor A, Tensor B, *, bool left=True) -> Tensor",
              widened<solve_or_throw>, needs_float32);
  catalog.add(
      "aten::linalg_solve_ex(Tensor A, Tensor B, *, bool left=True, bool check_errors=False) -> "
      "(Tensor result, Tensor info)",
      widened<solve_with_info>);
  catalog.add(
      "aten::_linalg_solve_ex(Tensor A, Tensor B, *, bool left=True, bool check_errors=False) -> "
      "(Tensor result, Tensor LU, Tensor pivots, Tensor info)",
      widened<solve_with_parts>);
  catalog.add("aten::linalg_inv(Tensor A) -> Tensor", widened<invert_or_throw>, needs_float32);
  catalog.add("aten::inverse(Tensor self) -> Tensor", widened<invert_or_throw>, needs_float32);
  catalog.add(
      "aten::linalg_inv_ex(Tensor A, *, bool check_errors=False) -> (Tensor inverse, Tensor info)",
      widened<invert_with_info>, needs_float32);
  catalog.add("aten::linalg_tensorinv(Tensor self, int ind=2) -> Tensor", widened<invert_tensor>,
              needs_float32);
  catalog.add("aten::linalg_tensorsolve(Tensor self, Tensor other, int[]? dims=None) -> Tensor",
              widened<solve_tensor>, needs_float32);
}

}  // namespace taper::detail
