// Triangular systems.

#include "taper/ops/linalg/factorizations/matrices.h"

namespace taper::detail {
using namespace matrices;
namespace {

struct Substitute {
  static constexpr std::string_view schema =
      "prims::substitute(Tensor a, Tensor b, bool upper, bool unitriangular) -> Tensor";
  static constexpr Form form = Form::Host;

  static TensorTypes infer(const Tensor& a, const Tensor& b, bool /*upper*/, bool /*unit*/) {
    need_square_matrices(a);
    need_right_sides(a, b);
    return {matrices_type(b, b.size(-2), b.size(-1))};
  }

  static void run(const Results& results, const Tensor& a, const Tensor& b, bool upper, bool unit) {
    lapack::solve_triangular(results, a, b, upper, unit);
  }

  static void vjp(Tape& tape, const Tensor& a, const Tensor& b, bool upper, bool unit) {
    const auto rule = [=](const Results& grads, std::span<const bool> needed,
                          Arguments saved) -> Results {
      const Tensor of_b = divide_left(adjoint_of(saved[0].tensor()), grads[0], !upper, unit);
      if (!needed[0]) return {Tensor(), of_b};
      const Tensor whole = -matmul(of_b, adjoint_of(saved[1].tensor()));
      return {upper ? triu(whole, int{unit}) : tril(whole, -int{unit}), of_b};
    };
    tape.gradients({a, b}, rule, {a, tape.needs(a) ? tape.result() : Tensor()});
  }
};

Tensor solve_with_triangle(const Tensor& a, const Tensor& b, bool upper, bool left, bool unit) {
  check_square(a);
  check_system(a, b, left);
  return left ? divide_left(a, b, upper, unit) : column_major(divide_right(b, a, upper, unit));
}

Tensors solution_and_triangle(const Tensor& b, const Tensor& a, bool upper, bool transpose,
                              bool unit) {
  check_square(a);
  const Tensor x =
      solve_with_triangle(transpose ? matrix_transpose(a) : a, b, upper != transpose, true, unit);
  return {x, column_major(flat_in(per_matrix(sum(b, {-2, -1})), a))};
}

}  // namespace

Tensor matrices::divide_left(const Tensor& a, const Tensor& b, bool upper, bool unitriangular) {
  const auto [triangles, sides] = with_one_batch(a, b);
  return call<Substitute>(triangles, sides, upper, unitriangular).front();
}

Tensor matrices::divide_right(const Tensor& b, const Tensor& a, bool upper, bool unitriangular) {
  return matrix_transpose(
      divide_left(matrix_transpose(a), matrix_transpose(b), !upper, unitriangular));
}

void register_triangular(Registry& registry) {
  registry.add<Substitute>();

  Catalog catalog(registry);
  catalog.add(
      "aten::linalg_solve_triangular(Tensor self, Tensor B, *, bool upper, bool left=True, "
      "bool unitriangular=False) -> Tensor",
      widened<solve_with_triangle>);
  catalog.add(
      "aten::triangular_solve(Tensor self, Tensor A, bool upper=True, bool transpose=False, "
      "bool unitriangular=False) -> (Tensor solution, Tensor cloned_coefficient)",
      widened<solution_and_triangle>, needs_float32);
}

}  // namespace taper::detail
