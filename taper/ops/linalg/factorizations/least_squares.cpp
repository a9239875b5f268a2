// What depends on a matrix's numerical rank: the rank itself, pseudoinverses and least squares.

#include <cmath>

#include "taper/ops/autocast.h"
#include "taper/ops/linalg/factorizations/matrices.h"

namespace taper::detail {
using namespace matrices;
namespace {

Tensor as_tolerance(std::optional<double> number) {
  return number ? scalar_tensor(*number, DType::Float64) : Tensor();
}

/// Which of the singular values of `a` count as nonzero. Either tolerance may be undefined.
Tensor are_significant(const Tensor& a, const Tensor& values, const Tensor& atol,
                       const Tensor& rtol) {
  const auto per_row = [](const Tensor& x) { return unsqueeze(to(x, DType::Float64), -1); };
  const Tensor absolute = per_row(atol.defined() ? atol : as_tolerance(0));
  const double epsilon = std::ldexp(1.0, 1 - dtype_traits(values.dtype()).digits);
  const Tensor usual = scalar_tensor(max(a.size(-2), a.size(-1)), DType::Float64) * epsilon;
  const Tensor relative = rtol.defined() ? per_row(rtol) : where(absolute > 0, 0, usual);
  const Tensor largest = amax(pad(values, {0, 1}), -1, KeepDim::Yes);
  return values > maximum(absolute, relative * largest);
}

Tensor rank_by_tensors(const Tensor& a, const Tensor& atol, const Tensor& rtol, bool hermitian) {
  (hermitian ? check_square : check_matrices)(a);
  const Tensor x = widen(detach(a));
  const Tensor values = hermitian ? abs(hermitian_eigenvalues(x)) : singular_values(x);
  return sum(are_significant(x, values, atol, rtol), -1);
}

Tensor rank_by_numbers(const Tensor& a, std::optional<double> atol, std::optional<double> rtol,
                       bool hermitian) {
  return rank_by_tensors(a, as_tolerance(atol), as_tolerance(rtol), hermitian);
}

/// `a b c`, for `a` and `c` of one shape, by way of the smaller square.
Tensor product_of_three(const Tensor& a, const Tensor& b, const Tensor& c) {
  const bool is_wide = estimate(a.size(-2)) <= estimate(a.size(-1));
  return is_wide ? matmul(matmul(a, b), c) : matmul(a, matmul(b, c));
}

/// Golub and Pereyra's, which holds while the rank stays the same.
Tensor pseudoinverse_gradient(const Tensor& grad, const Tensor& a, const Tensor& inverse) {
  const Tensor adjoint = adjoint_of(inverse);
  const Tensor of_range = product_of_three(adjoint_of(grad), inverse, adjoint);
  const Tensor of_kernel = product_of_three(adjoint, inverse, adjoint_of(grad));
  return (of_range - product_of_three(a, inverse, of_range)) +
         (of_kernel - product_of_three(of_kernel, inverse, a)) -
         product_of_three(adjoint, grad, adjoint);
}

struct Pseudoinverse {
  static constexpr std::string_view schema =
      "prims::pseudoinverse(Tensor a, Tensor? atol, Tensor? rtol, bool hermitian) -> Tensor";

  static Tensor body(const Tensor& a, const Tensor& atol, const Tensor& rtol, bool hermitian) {
    const auto inverted = [&](const Tensor& values) {
      return where(are_significant(a, abs(values), atol, rtol), reciprocal(values), 0);
    };
    if (hermitian) {
      const Tensors pairs = hermitian_eigenpairs(a);
      return scaled_product(pairs[1], inverted(pairs[0]), adjoint_of(pairs[1]));
    }
    const Tensors parts = singular_triples(a);
    return scaled_product(adjoint_of(parts[2]), inverted(parts[1]), adjoint_of(parts[0]));
  }

  static void vjp(Tape& tape, const Tensor& a, const Tensor& /*atol*/, const Tensor& /*rtol*/,
                  bool /*hermitian*/) {
    tape.gradient(a, pseudoinverse_gradient, a, tape.result());
  }
};

Tensor pinv_by_tensors(const Tensor& a, const Tensor& atol, const Tensor& rtol, bool hermitian) {
  (hermitian ? check_square : check_matrices)(a);
  return to(call<Pseudoinverse>(widen(a), atol, rtol, hermitian), a.dtype());
}

Tensor pinv_by_numbers(const Tensor& a, std::optional<double> atol, std::optional<double> rtol,
                       bool hermitian) {
  return pinv_by_tensors(a, as_tolerance(atol), as_tolerance(rtol), hermitian);
}

/// In PyTorch, `linalg.pinv` ends with a product, which autocast narrows.
template <auto invert, class... Parameters>
Tensor as_product(const Tensor& a, const Parameters&... parameters) {
  const Tensor inverse = invert(a, parameters...);
  return a.dtype() == DType::Float32 ? to(inverse, autocast_dtype().value_or(a.dtype())) : inverse;
}

struct MinimizeResiduals {
  static constexpr std::string_view schema =
      "prims::least_squares(Tensor a, Tensor b, float? rcond, int driver) -> "
      "(Tensor solution, Tensor rank, Tensor singular_values)";
  static constexpr Form form = Form::Host;

  static TensorTypes infer(const Tensor& a, const Tensor& b, std::optional<double> /*rcond*/,
                           lapack::Driver driver) {
    need_matrices(a);
    need_right_sides(a, b);
    need_choice(driver, lapack::Driver::Gelss);
    return {matrices_type(a, a.size(-1), b.size(-1)), contiguous_type(DType::Int64, batch_of(a)),
            vectors_type(a, real_dtype(a.dtype()), min(a.size(-2), a.size(-1)))};
  }

  static void run(const Results& results, const Tensor& a, const Tensor& b,
                  std::optional<double> rcond, lapack::Driver driver) {
    lapack::least_squares(results, a, b, rcond, driver);
  }

  /// The solution is `pinv(a) b`. Callers detach the singular values.
  static void vjp(Tape& tape, const Tensor& a, const Tensor& b, std::optional<double> rcond,
                  lapack::Driver driver) {
    // LAPACK takes a negative `rcond` for the dtype's epsilon.
    if (driver == lapack::Driver::Gels || rcond < 0) rcond.reset();
    const auto rule = [=](const Results& grads, std::span<const bool> needed,
                          Arguments saved) -> Results {
      if (!grads[0].defined()) return Results(2);
      const Tensor& matrices = saved[0].tensor();
      const Tensor inverse = pinv_by_numbers(matrices, {}, rcond, false);
      const Tensor of_b = needed[1] ? matmul(adjoint_of(inverse), grads[0]) : Tensor();
      if (!needed[0]) return {Tensor(), of_b};
      return {pseudoinverse_gradient(matmul(grads[0], adjoint_of(saved[1].tensor())), matrices,
                                     inverse),
              of_b};
    };
    tape.gradients({a, b}, rule, {a, b});
  }
};

lapack::Driver driver_named(std::string_view name) {
  constexpr auto names = std::to_array<std::string_view>({"gels", "gelsy", "gelsd", "gelss"});
  const auto* found = std::ranges::find(names, name);
  if (found == names.end()) {
    fail<ValueError>("the driver is '{}', but must be 'gels', 'gelsy', 'gelsd' or 'gelss'.", name);
  }
  return static_cast<lapack::Driver>(found - names.begin());
}

/// Drops the copies that broadcasting `a` made of a result that depends on it alone.
Tensor once_for_each_of(const Tensor& a, Tensor result) {
  for (int64_t d = 0; d < a.dim() - 2; ++d) result = slice(result, d, 0, a.size(d));
  return fresh(result);
}

Tensors solve_least_squares(const Tensor& a, const Tensor& b, std::optional<double> rcond,
                            std::optional<std::string_view> driver_name) {
  using enum lapack::Driver;
  check_matrices(a);
  check_rank(b, "the right side", a.dim() - 1, a.dim());
  const lapack::Driver driver = driver_named(driver_name.value_or("gelsy"));
  const bool is_vector = b.dim() < a.dim();
  const Tensor given = is_vector ? unsqueeze(b, -1) : b;
  check_system(a, given);
  const auto [all, sides] = with_one_batch(a, given);
  const Tensors parts = call<MinimizeResiduals>(all, sides, rcond, driver);
  const Tensor& x = parts[0];
  const Tensor absent = absent_like(parts[2]);
  const bool has_residuals = driver != Gelsy && (a.size(-2) > a.size(-1)).value();
  return {
      is_vector ? squeeze(x, -1) : x,
      has_residuals ? sum(squared_sizes(matmul(a, x) - given), -2) : flat_in(real(sum(x)), absent),
      driver == Gels ? zeros({0}, DType::Int64) : once_for_each_of(a, parts[1]),
      driver == Gels || driver == Gelsy ? absent : once_for_each_of(a, detach(parts[2]))};
}

}  // namespace

void register_least_squares(Registry& registry) {
  registry.add<Pseudoinverse, MinimizeResiduals>();

  Catalog catalog(registry);
  catalog.add(
      "aten::linalg_lstsq(Tensor self, Tensor b, float? rcond=None, *, str? driver=None) -> "
      "(Tensor solution, Tensor residuals, Tensor rank, Tensor singular_values)",
      widened<solve_least_squares>, needs_float32);

  catalog.add(
      "aten::linalg_matrix_rank.atol_rtol_tensor(Tensor input, *, Tensor? atol=None, "
      "Tensor? rtol=None, bool hermitian=False) -> Tensor",
      rank_by_tensors, needs_float32);
  catalog.add(
      "aten::linalg_matrix_rank.atol_rtol_float(Tensor self, *, float? atol=None, "
      "float? rtol=None, bool hermitian=False) -> Tensor",
      rank_by_numbers, needs_float32);
  catalog.add(
      "aten::linalg_matrix_rank(Tensor self, float tol, bool hermitian=False) -> Tensor",
      [](const Tensor& a, double tol, bool hermitian) {
        return rank_by_numbers(a, tol, 0, hermitian);
      },
      needs_float32);
  catalog.add(
      "aten::linalg_matrix_rank.tol_tensor(Tensor input, Tensor tol, bool hermitian=False) -> "
      "Tensor",
      [](const Tensor& a, const Tensor& tol, bool hermitian) {
        return rank_by_tensors(a, tol, as_tolerance(0), hermitian);
      },
      needs_float32);

  constexpr OperatorTraits enters = {.autocast = CastPolicy::Enter};
  catalog.add(
      "aten::linalg_pinv.atol_rtol_tensor(Tensor self, *, Tensor? atol=None, Tensor? rtol=None, "
      "bool hermitian=False) -> Tensor",
      as_product<pinv_by_tensors, Tensor, Tensor, bool>, enters);
  catalog.add(
      "aten::linalg_pinv.atol_rtol_float(Tensor self, *, float? atol=None, float? rtol=None, "
      "bool hermitian=False) -> Tensor",
      as_product<pinv_by_numbers, std::optional<double>, std::optional<double>, bool>, enters);
  catalog.add(
      "aten::linalg_pinv(Tensor self, float rcond, bool hermitian=False) -> Tensor",
      [](const Tensor& a, double rcond, bool hermitian) {
        return as_product<pinv_by_numbers>(a, std::nullopt, rcond, hermitian);
      },
      enters);
  catalog.add(
      "aten::linalg_pinv.rcond_tensor(Tensor self, Tensor rcond, bool hermitian=False) -> Tensor",
      [](const Tensor& a, const Tensor& rcond, bool hermitian) {
        return as_product<pinv_by_tensors>(a, Tensor(), rcond, hermitian);
      },
      enters);
  catalog.add(
      "aten::pinverse(Tensor self, float rcond=1e-15) -> Tensor",
      [](const Tensor& a, double rcond) { return pinv_by_numbers(a, {}, rcond, false); },
      needs_float32);
}

}  // namespace taper::detail
