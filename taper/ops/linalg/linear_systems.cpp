// Solves, inverses, determinants and Cholesky factors. They are plain loops in float64, meant for
// the small matrices inside models.

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <span>
#include "taper/ops/catalog.h"
#include "taper/ops/preconditions.h"

namespace taper {
using namespace detail;
namespace {

Tensor identity_like(const Tensor& a) { return expand(eye(a.size(-1), {}, a.dtype()), a.sizes()); }

enum class OnSingular : uint8_t {
  Throw,
  Divide,  // By zero, which gives infinities or NaN.
  Nudge,   // Goes on as if the pivot were tiny.
};

/// Replaces the row-major `b` by the solution of `a x = b`, by elimination with partial pivoting.
/// Leaves the pivots, whose product is the determinant, on the diagonal of `a`.
void eliminate(std::span<double> a, std::span<double> b, size_t n, OnSingular on_singular) {
  const size_t columns = n == 0 ? 0 : b.size() / n;
  const auto subtract_row = [](std::span<double> rows, size_t width, size_t target, size_t source,
                               double factor) {
    for (size_t j = 0; j < width; ++j)
      rows[(target * width) + j] -= factor * rows[(source * width) + j];
  };
  // Negating one of the two rows keeps the determinant.
  const auto exchange_rows = [](std::span<double> rows, size_t width, size_t i, size_t k) {
    for (size_t j = 0; j < width; ++j) {
      rows[(i * width) + j] = -std::exchange(rows[(k * width) + j], rows[(i * width) + j]);
    }
  };
  double scale = std::numeric_limits<double>::epsilon();
  for (const double element : a) scale = std::max(scale, std::abs(element));
  for (size_t k = 0; k < n; ++k) {
    size_t best = k;
    for (size_t i = k + 1; i < n; ++i) {
      if (std::abs(a[(i * n) + k]) > std::abs(a[(best * n) + k])) best = i;
    }
    if (best != k) {
      exchange_rows(a, n, best, k);
      exchange_rows(b, columns, best, k);
    }
    double& pivot = a[(k * n) + k];
    if (pivot == 0 && on_singular == OnSingular::Throw) fail<ValueError>("a matrix is singular.");
    if (pivot == 0 && on_singular == OnSingular::Nudge) pivot = scale * 0x1p-60;
    for (size_t i = k + 1; i < n; ++i) {
      if (a[(i * n) + k] == 0) continue;
      const double factor = a[(i * n) + k] / pivot;
      subtract_row(a, n, i, k, factor);
      subtract_row(b, columns, i, k, factor);
    }
  }
  for (size_t k = n; k-- > 0;) {
    for (double& element : b.subspan(k * columns, columns)) element /= a[(k * n) + k];
    for (size_t i = 0; i < k; ++i) subtract_row(b, columns, i, k, a[(i * n) + k]);
  }
}

/// Eliminates in each matrix of `a`, with an equal share of `sides`. Returns all their pivots.
std::vector<double> eliminate_each(const Tensor& a, std::span<double> sides,
                                   OnSingular on_singular) {
  std::vector<double> matrices = a.to_vector<double>();
  const auto n = static_cast<size_t>(a.size(-1).value());
  std::vector<double> pivots;
  for (size_t i = 0; i * n * n < matrices.size(); ++i) {
    const size_t each = sides.size() / (matrices.size() / (n * n));
    const std::span<double> matrix = std::span(matrices).subspan(i * n * n, n * n);
    eliminate(matrix, sides.subspan(i * each, each), n, on_singular);
    for (size_t k = 0; k < n; ++k) pivots.push_back(matrix[(k * n) + k]);
  }
  return pivots;
}

/// Fills `result` with what `fold` makes of `start` and each matrix's pivots.
void fold_pivots(const Tensor& result, const Tensor& a, std::span<const double> pivots,
                 double start, double (*fold)(double total, double pivot)) {
  const int64_t n = a.size(-1).value();
  for (int64_t i = 0; i < result.numel().value(); ++i) {
    const auto first = pivots.begin() + (i * n);
    result.data_ptr<double>()[i] = std::accumulate(first, first + n, start, fold);
  }
}

void need_square_matrices(const Tensor& a) {
  need(a.dtype() == DType::Float64 && a.dim() >= 2, "float64 matrices");
  need(a.size(-1) == a.size(-2), "square matrices");
}

TensorType number_for_each_matrix(const Tensor& a) {
  need_square_matrices(a);
  return contiguous_type(DType::Float64, sizes_between(a, 0, a.dim() - 2));
}

/// Gives the solutions, for float64 matrices with equal batch sizes.
struct Eliminate {
  static constexpr std::string_view schema =
      "prims::eliminate(Tensor a, Tensor b, int on_singular) -> Tensor";
  static constexpr Form form = Form::Host;

  static TensorTypes infer(const Tensor& a, const Tensor& b, OnSingular on_singular) {
    need_square_matrices(a);
    need(b.dim() == a.dim(), "a right side for each matrix");
    need_sizes(b, joined(sizes_between(a, 0, a.dim() - 1), {b.size(-1)}));
    need_choice(on_singular, OnSingular::Nudge);
    return {contiguous_type(DType::Float64, b.sizes())};
  }

  static void run(const Results& results, const Tensor& a, const Tensor& b,
                  OnSingular on_singular) {
    std::vector<double> sides = b.to_vector<double>();
    eliminate_each(a, sides, on_singular);
    std::ranges::copy(sides, results.front().data_ptr<double>());
  }

  static Tensor side_gradient(const Tensor& grad, const Tensor& a) {
    return call<Eliminate>(matrix_transpose(a), grad, OnSingular::Divide).front();
  }
  static Tensor matrix_gradient(const Tensor& grad, const Tensor& a, const Tensor& solution) {
    return -matmul(side_gradient(grad, a), matrix_transpose(solution));
  }
  static void vjp(Tape& tape, const Tensor& a, const Tensor& b, OnSingular /*on_singular*/) {
    tape.gradient(a, matrix_gradient, a, tape.result());
    tape.gradient(b, side_gradient, a);
  }
};

/// `a` as float64, after checking that it holds square matrices.
Tensor square_matrices(const Tensor& a) {
  check_floating(a);
  if (a.dim() < 2 || !expect(a.size(-1) == a.size(-2))) {
    fail<ShapeError>("{} must be square matrices.", a.sizes());
  }
  return to(a, DType::Float64);
}

/// In column-major order, which graphs from PyTorch may rely on.
Tensor as_lapack_result(const Tensor& matrices, DType dtype) {
  return matrix_transpose(contiguous(matrix_transpose(to(matrices, dtype))));
}

Tensor solution_of(const Tensor& a, const Tensor& b, OnSingular on_singular) {
  check_rank(b, "the right side", 2);
  if (!expect(b.size(-2) == a.size(-1))) {
    fail<ShapeError>("the right side {} does not fit the matrices {}.", b.sizes(), a.sizes());
  }
  const Shape batch =
      broadcast_shapes(sizes_between(a, 0, a.dim() - 2), sizes_between(b, 0, b.dim() - 2));
  const auto batched = [&](const Tensor& x) {
    return expand(to(x, DType::Float64), joined(batch, {x.size(-2), x.size(-1)}));
  };
  const Tensor matrices = batched(a);
  return call<Eliminate>(matrices, batched(b), on_singular).front();
}

/// `x` with `a x = b`, or with `x a = b`.
Tensor solve_on_side(const Tensor& a, const Tensor& b, bool left, OnSingular on_singular) {
  const Tensor x =
      left ? solution_of(a, b, on_singular)
           : matrix_transpose(solution_of(matrix_transpose(a), matrix_transpose(b), on_singular));
  return as_lapack_result(x, b.dtype());
}

Tensor solve(const Tensor& a, const Tensor& b, bool left) {
  check_same_dtype(a, "A", b, "B");
  const Tensor matrices = square_matrices(a);
  const bool is_vector = b.dim() == 1 || b.sizes() == sizes_between(a, 0, a.dim() - 1);
  if (!is_vector) return solve_on_side(matrices, b, left, OnSingular::Throw);
  if (!left) fail<ValueError>("left=False needs matrices on the right side.");
  return squeeze(solve_on_side(matrices, unsqueeze(b, -1), true, OnSingular::Throw), -1);
}

Tensor solve_triangular(const Tensor& a, const Tensor& b, bool upper, bool left, bool has_ones) {
  check_same_dtype(a, "A", b, "B");
  const Tensor whole = square_matrices(a);
  const Tensor triangle = upper ? triu(whole, int{has_ones}) : tril(whole, -int{has_ones});
  return solve_on_side(has_ones ? triangle + identity_like(whole) : triangle, b, left,
                       OnSingular::Divide);
}

Tensor inverse(const Tensor& a) {
  const Tensor matrices = square_matrices(a);
  return solve_on_side(matrices, identity_like(a), true, OnSingular::Throw);
}

Tensor as_matrices(const Tensor& numbers) { return unsqueeze(unsqueeze(numbers, -1), -1); }

Tensor determinant(const Tensor& a);

/// The derivative of the determinant, which singular matrices have too.
struct Cofactors {
  static constexpr std::string_view schema = "prims::cofactors(Tensor a) -> Tensor";
  static constexpr Form form = Form::Host;

  static TensorTypes infer(const Tensor& a) {
    need_square_matrices(a);
    return {contiguous_type(DType::Float64, a.sizes())};
  }
  static void run(const Results& results, const Tensor& a) {
    const auto n = static_cast<size_t>(a.size(-1).value());
    std::vector<double> inverses(static_cast<size_t>(a.numel().value()));
    for (size_t row = 0; row * n < inverses.size(); ++row) inverses[(row * n) + (row % n)] = 1;
    const std::vector<double> pivots = eliminate_each(a, inverses, OnSingular::Nudge);
    auto* out = results.front().data_ptr<double>();
    for (size_t first = 0; first < pivots.size(); first += n) {
      const std::span<const double> own = std::span(pivots).subspan(first, n);
      const double product = std::accumulate(own.begin(), own.end(), 1.0, std::multiplies());
      for (size_t i = 0; i < n * n; ++i)
        *out++ = product * inverses[((first + (i % n)) * n) + (i / n)];
    }
  }
  static Tensor backward(const Tensor& grad, const Tensor& a, const Tensor& c) {
    return ((sum(grad * c, {-2, -1}, KeepDim::Yes) * c) -
            matmul(matmul(c, matrix_transpose(grad)), c)) /
           as_matrices(determinant(a));
  }
  static void vjp(Tape& tape, const Tensor& a) { tape.gradient(a, backward, a, tape.result()); }
};

struct Determinant {
  static constexpr std::string_view schema = "prims::determinant(Tensor a) -> Tensor";
  static constexpr Form form = Form::Host;

  static TensorTypes infer(const Tensor& a) { return {number_for_each_matrix(a)}; }
  static void run(const Results& results, const Tensor& a) {
    fold_pivots(results.front(), a, eliminate_each(a, {}, OnSingular::Divide), 1,
                [](double product, double pivot) { return product * pivot; });
  }
  static Tensor backward(const Tensor& grad, const Tensor& a) {
    return as_matrices(grad) * call<Cofactors>(a).front();
  }
  static void vjp(Tape& tape, const Tensor& a) { tape.gradient(a, backward, a); }
};

Tensor determinant(const Tensor& a) {
  return to(call<Determinant>(square_matrices(a)).front(), a.dtype());
}

struct LogDeterminant {
  static constexpr std::string_view schema =
      "prims::log_determinant(Tensor a) -> (Tensor sign, Tensor logabsdet)";
  static constexpr Form form = Form::Host;

  static TensorTypes infer(const Tensor& a) {
    return {number_for_each_matrix(a), number_for_each_matrix(a)};
  }
  static void run(const Results& results, const Tensor& a) {
    const std::vector<double> pivots = eliminate_each(a, {}, OnSingular::Divide);
    fold_pivots(results[0], a, pivots, 1,
                [](double sign, double pivot) { return sign * (int{pivot > 0} - int{pivot < 0}); });
    fold_pivots(results[1], a, pivots, 0,
                [](double sum, double pivot) { return sum + std::log(std::abs(pivot)); });
  }
  static void vjp(Tape& tape, const Tensor& a) {
    const auto rule = [](const Results& grads, std::span<const bool>, Arguments saved) -> Results {
      if (!grads[1].defined()) return Results(1);
      const Tensor& x = saved[0].tensor();
      return {as_matrices(grads[1]) *
              solution_of(matrix_transpose(x), identity_like(x), OnSingular::Divide)};
    };
    tape.gradients({a}, rule, {a});
  }
};

Tensors sign_and_logdet(const Tensor& a) {
  const Tensors parts = call<LogDeterminant>(square_matrices(a));
  return {to(parts[0], a.dtype()), to(parts[1], a.dtype())};
}

Tensor logdet(const Tensor& a) {
  const Tensors parts = sign_and_logdet(a);
  return where(parts[0] < 0, not_a_number, parts[1]);
}

/// The lower factor, from the lower triangle of float64 matrices.
struct CholeskyFactor {
  static constexpr std::string_view schema = "prims::cholesky(Tensor a) -> Tensor";
  static constexpr Form form = Form::Host;

  static TensorTypes infer(const Tensor& a) {
    need_square_matrices(a);
    return {contiguous_type(DType::Float64, a.sizes())};
  }

  static void run(const Results& results, const Tensor& a) {
    const std::vector<double> matrices = a.to_vector<double>();
    const int64_t n = a.size(-1).value();
    auto* const out = results.front().data_ptr<double>();
    for (int64_t start = 0; start < std::ssize(matrices); start += n) {
      const int64_t i = start / n % n;
      double* const row = out + start;
      for (int64_t j = 0; j <= i; ++j) {
        const double* const earlier = row - ((i - j) * n);
        double rest = matrices[start + j];
        for (int64_t k = 0; k < j; ++k) rest -= row[k] * earlier[k];
        if (j == i && !(rest > 0)) fail<ValueError>("a matrix is not positive definite.");
        row[j] = j == i ? std::sqrt(rest) : rest / earlier[j];
      }
      std::fill(row + i + 1, row + n, 0);
    }
  }

  /// Symmetric, as the input is taken to be.
  static Tensor backward(const Tensor& grad, const Tensor& factor) {
    const Tensor lower = tril(matmul(matrix_transpose(factor), grad));
    const Tensor middle = (lower + matrix_transpose(tril(lower, -1))) / 2;
    const Tensor half = solution_of(matrix_transpose(factor), middle, OnSingular::Divide);
    return solution_of(matrix_transpose(factor), matrix_transpose(half), OnSingular::Divide);
  }
  static void vjp(Tape& tape, const Tensor& a) { tape.gradient(a, backward, tape.result()); }
};

Tensor cholesky(const Tensor& a, bool upper) {
  const Tensor matrices = square_matrices(a);
  const Tensor factor = call<CholeskyFactor>(upper ? matrix_transpose(matrices) : matrices).front();
  return as_lapack_result(upper ? matrix_transpose(factor) : factor, a.dtype());
}

Tensor matrix_power(const Tensor& a, int64_t exponent) {
  square_matrices(to(detach(a), floating_dtype(a)));
  // The identity keeps a history, with a gradient of zero.
  if (exponent == 0) return copy_(fresh(a), identity_like(a));
  Tensor power = exponent < 0 ? inverse(a) : a;
  Tensor product;
  for (int64_t left = exponent; left != 0; left /= 2) {
    if (left % 2 != 0) product = product.defined() ? matmul(product, power) : power;
    if (left / 2 != 0) power = matmul(power, power);
  }
  return product.is_same(a) ? fresh(a) : product;
}

}  // namespace

void detail::register_linear_systems(Registry& registry) {
  registry.add<Eliminate, Cofactors, Determinant, LogDeterminant, CholeskyFactor>();

  Catalog catalog(registry);
  catalog.add("aten::linalg_solve(Tensor A, Tensor B, *, bool left=True) -> Tensor", solve,
              {.autocast = CastPolicy::Widen});
  catalog.add(
      "aten::linalg_solve_triangular(Tensor self, Tensor B, *, bool upper, bool left=True, "
      "bool unitriangular=False) -> Tensor",
      solve_triangular);
  catalog.add("aten::linalg_inv(Tensor A) -> Tensor", inverse, {.autocast = CastPolicy::Widen});
  catalog.add("aten::inverse(Tensor self) -> Tensor", inverse, {.autocast = CastPolicy::Widen});
  catalog.add("aten::linalg_det(Tensor A) -> Tensor", determinant);
  catalog.add("aten::linalg_slogdet(Tensor A) -> (Tensor sign, Tensor logabsdet)", sign_and_logdet);
  catalog.add("aten::det(Tensor self) -> Tensor", determinant);
  catalog.add("aten::logdet(Tensor self) -> Tensor", logdet);
  catalog.add("aten::linalg_cholesky(Tensor self, *, bool upper=False) -> Tensor", cholesky,
              {.autocast = CastPolicy::Widen});
  catalog.add("aten::linalg_matrix_power(Tensor self, int n) -> Tensor", matrix_power,
              {.autocast = CastPolicy::Enter});
}

}  // namespace taper
