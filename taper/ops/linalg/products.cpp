// Further products, and distances between vectors.

#include <algorithm>

#include "taper/ops/autocast.h"
#include "taper/ops/catalog.h"

namespace taper::detail::by_name {
namespace {

Tensor dot(const Tensor& a, const Tensor& b) {
  check_rank(a, "each factor", 1, 1);
  check_rank(b, "each factor", 1, 1);
  return matmul(a, b);
}

Tensor mv(const Tensor& matrix, const Tensor& vector) {
  check_rank(matrix, "the matrix", 2, 2);
  check_rank(vector, "the vector", 1, 1);
  return matmul(matrix, vector);
}

Tensor outer(const Tensor& a, const Tensor& b) {
  check_rank(a, "each factor", 1, 1);
  check_rank(b, "each factor", 1, 1);
  return unsqueeze(a, 1) * b;
}

Tensor summed_bmm(const Tensor& a, const Tensor& b) {
  return sum(bmm(a, b), 0, KeepDim::No, a.dtype());
}

/// `beta * x + alpha * product(a, b)`. With a `beta` of zero, NaN in `x` has no effect.
template <Tensor (*product)(const Tensor&, const Tensor&)>
Tensor add_product(const Tensor& x, const Tensor& a, const Tensor& b, const Scalar& beta,
                   const Scalar& alpha) {
  const DType dtype = promote_types(x.dtype(), promote_types(a.dtype(), b.dtype()));
  const Tensor left = widen(a);
  Tensor total = product(left, widen(b));
  check_broadcasts_to(x, "the addend", total.sizes());
  if (!is_constant(alpha, 1)) total = total * number_for(alpha, dtype);
  return to(beta.to_bool() ? add(total, x, number_for(beta, dtype)) : flat_in(x, total), dtype);
}

bool is_narrow(const Tensor& x) {
  return is_floating(x.dtype()) && compute_dtype(x.dtype()) != x.dtype();
}

/// PyTorch rounds a 16-bit total after each matrix of the batch.
Tensor addbmm(const Tensor& x, const Tensor& a, const Tensor& b, const Scalar& beta,
              const Scalar& alpha) {
  check_rank(a, "each factor", 3, 3);
  check_rank(b, "each factor", 3, 3);
  if (!is_narrow(a) || a.size(0) == 0 || a.size(0) != b.size(0)) {
    return add_product<summed_bmm>(x, a, b, beta, alpha);
  }
  const Tensors left = unbind(a, 0);
  const Tensors right = unbind(b, 0);
  Tensor total = x;
  for (size_t i = 0; i < left.size(); ++i) {
    total = add_product<matmul>(total, left[i], right[i], i == 0 ? beta : Scalar(1), alpha);
  }
  return total;
}

/// `term * factor`, with both rounded to `dtype` first.
Tensor scaled_in(DType dtype, const Tensor& term, const Scalar& factor) {
  return to(term, dtype) * to(scalar_tensor(factor, DType::Float64), dtype);
}

/// PyTorch rounds 16-bit `beta` and `alpha`, and the scaled addend.
Tensor addmv(const Tensor& x, const Tensor& a, const Tensor& b, const Scalar& beta,
             const Scalar& alpha) {
  if (!is_narrow(a)) return add_product<mv>(x, a, b, beta, alpha);
  const DType dtype = promote_types(x.dtype(), promote_types(a.dtype(), b.dtype()));
  const Tensor left = widen(a);
  const Tensor product = mv(left, widen(b)) * to(scalar_tensor(alpha, DType::Float64), dtype);
  check_broadcasts_to(x, "the addend", product.sizes());
  return to(beta.to_bool() ? product + scaled_in(dtype, x, beta) : flat_in(x, product), dtype);
}

/// PyTorch rounds 16-bit `beta` and `alpha`, and each product.
Tensor addr(const Tensor& x, const Tensor& a, const Tensor& b, const Scalar& beta,
            const Scalar& alpha) {
  if (!is_narrow(a)) return add_product<outer>(x, a, b, beta, alpha);
  const DType dtype = promote_types(x.dtype(), promote_types(a.dtype(), b.dtype()));
  const Tensor product = outer(scaled_in(dtype, a, alpha), b);
  check_broadcasts_to(x, "the addend", product.sizes());
  return beta.to_bool() ? product + scaled_in(dtype, x, beta) : flat_in(x, product);
}

Tensor tensordot(const Tensor& a, const Tensor& b, const Dims& dims_a, const Dims& dims_b) {
  if (dims_a.size() != dims_b.size() || a.dim() + b.dim() > 52) {
    fail<ValueError>("cannot pair dimensions {} of {} with {} of {}.", dims_a, a.sizes(), dims_b,
                     b.sizes());
  }
  constexpr std::string_view letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
  const std::string left(letters.substr(0, a.dim()));
  std::string right(letters.substr(a.dim(), b.dim()));
  std::string result = left + right;
  const Dims from = wrap_dims(dims_a, a.dim());
  const Dims onto = wrap_dims(dims_b, b.dim());
  for (size_t i = 0; i < from.size() && a.dim() > 0 && b.dim() > 0; ++i) {
    std::erase(result, left[from[i]]);
    std::erase(result, std::exchange(right[onto[i]], left[from[i]]));
  }
  // PyTorch gets a single number from `dot`, which autocast leaves alone.
  const auto has_one_element = [&](char letter) {
    const auto dim = static_cast<int64_t>(letters.find(letter));
    return surely((dim < a.dim() ? a.size(dim) : b.size(dim - a.dim())) == 1);
  };
  std::optional<Autocast> off;
  if (autocast_dtype() && std::ranges::all_of(result, has_one_element)) off.emplace(std::nullopt);
  return contiguous(einsum(fmt::format("{},{}->{}", left, right, result), {a, b}));
}

Tensor kron(const Tensor& a, const Tensor& b) {
  const int64_t rank = std::max(a.dim(), b.dim());
  Tensor blocks = with_rank(a, rank);
  Tensor within = with_rank(b, rank);
  Shape sizes;
  for (int64_t d = 0; d < rank; ++d) {
    sizes.push_back(blocks.size(2 * d) * within.size(2 * d));
    blocks = unsqueeze(blocks, (2 * d) + 1);
    within = unsqueeze(within, 2 * d);
  }
  return reshape(blocks * within, sizes);
}

/// The bilinear form of 16-bit floats. Its gradients multiply in PyTorch's order, and those of the
/// inputs are rounded after each output feature.
struct NarrowBilinear {
  static constexpr std::string_view schema =
      "prims::narrow_bilinear(Tensor input1, Tensor input2, Tensor weight) -> Tensor";

  static Tensor body(const Tensor& a, const Tensor& b, const Tensor& weight) {
    return einsum("...oj,...j->...o", {einsum("...i,oij->...oj", {a, weight}), b});
  }
  static Tensor first_gradient(const Tensor& grad, const Tensor& b, const Tensor& weight) {
    Tensor total =
        zeros(joined(sizes_between(grad, 0, grad.dim() - 1), {weight.size(1)}), grad.dtype());
    for (int64_t o = 0; o < weight.size(0).value(); ++o) {
      const Tensor scaled = unsqueeze(narrow(grad, -1, o, 1), -1) * select(weight, 0, o);
      total = total + to(sum(widen(scaled) * unsqueeze(b, -2), -1), grad.dtype());
    }
    return total;
  }
  static Tensor second_gradient(const Tensor& grad, const Tensor& a, const Tensor& weight) {
    Tensor total =
        zeros(joined(sizes_between(grad, 0, grad.dim() - 1), {weight.size(2)}), grad.dtype());
    for (const Tensor& term :
         unbind(einsum("...i,oij->...oj", {a, weight}) * unsqueeze(grad, -1), -2))
      total = total + term;
    return total;
  }
  static Tensor weight_gradient(const Tensor& grad, const Tensor& a, const Tensor& b) {
    return einsum("...oi,...j->oij", {unsqueeze(grad, -1) * unsqueeze(a, -2), b});
  }
  static void vjp(Tape& tape, const Tensor& a, const Tensor& b, const Tensor& weight) {
    tape.gradient(a, first_gradient, b, weight);
    tape.gradient(b, second_gradient, a, weight);
    tape.gradient(weight, weight_gradient, a, b);
  }
};

Tensor bilinear(const Tensor& a, const Tensor& b, const Tensor& weight, const Tensor& bias) {
  const Tensor product = is_narrow(a) ? call<NarrowBilinear>(a, b, weight)
                                      : einsum("...i,oij,...j->...o", {a, widen(weight), widen(b)});
  return contiguous(to(bias.defined() ? product + bias : product, a.dtype()));
}

Tensor cross_along(const Tensor& a, const Tensor& b, int64_t dim) {
  check_rank(b, "the second factor", a.dim(), a.dim());
  if (!expect((a.size(dim) == 3) & (b.size(dim) == 3))) {
    fail<ShapeError>("dimension {} of {} and {} must have size 3.", dim, a.sizes(), b.sizes());
  }
  const Tensors u = unbind(a, dim);
  const Tensors v = unbind(b, dim);
  const auto area = [&](int i, int j) { return (u[i] * v[j]) - (u[j] * v[i]); };
  return stack({area(1, 2), area(2, 0), area(0, 1)}, dim);
}

Tensor cross(const Tensor& a, const Tensor& b, OptionalDim dim) {
  for (int64_t d = 0; !dim && d < a.dim(); ++d) {
    if (a.size(d) == 3) dim = d;
  }
  return cross_along(a, b, dim.value_or(-1));
}

/// For the factors from `first` to `last`, the one at `[first][last]` ends the left part.
using Splits = std::vector<std::vector<size_t>>;

/// The order with the fewest multiplications. A symbolic size counts as large, and adds no guard.
Splits cheapest_splits(const Tensors& factors) {
  const auto extent = [](const Tensor& factor, int64_t dim) -> double {
    if (factor.dim() == 1) return 1;
    return factor.size(dim).is_constant() ? factor.size(dim).value() : 1024;
  };
  const size_t count = factors.size();
  Splits splits(count, std::vector<size_t>(count));
  std::vector costs(count, std::vector<double>(count));
  for (size_t last = 1; last < count; ++last) {
    for (size_t first = last; first-- > 0;) {
      costs[first][last] = infinity;
      for (size_t end = first; end < last; ++end) {
        const double cost =
            costs[first][end] + costs[end + 1][last] +
            (extent(factors[first], 0) * extent(factors[end], 1) * extent(factors[last], 1));
        // Of equal orders, PyTorch takes the last for three factors and otherwise the first.
        if (cost > costs[first][last] || (cost == costs[first][last] && count != 3)) continue;
        costs[first][last] = cost;
        splits[first][last] = end;
      }
    }
  }
  return splits;
}

Tensor chain_product(const Tensors& factors, const Splits& splits, size_t first, size_t last) {
  if (first == last) return factors[first];
  const size_t end = splits[first][last];
  const Tensor left = chain_product(factors, splits, first, end);
  return matmul(left, chain_product(factors, splits, end + 1, last));
}

Tensor multi_dot(const Tensors& factors) {
  if (factors.size() < 2) fail<ValueError>("needs at least two tensors.");
  for (const Tensor& factor : factors) {
    const bool is_end = &factor == &factors.front() || &factor == &factors.back();
    check_rank(factor, "a factor", is_end ? 1 : 2, 2);
  }
  return chain_product(factors, cheapest_splits(factors), 0, factors.size() - 1);
}

Tensor vander(const Tensor& x, const std::optional<SymInt>& columns) {
  check_rank(x, "the input", 1);
  const Tensor repeated = expand_dim(unsqueeze(x, -1), -1, columns.value_or(x.size(-1)) - 1);
  return pad(cumprod(repeated, -1), {1, 0}, 1);
}

/// The norms of the differences, rounded once.
Tensor distances(const Tensor& a, const Tensor& b, double order, const Dims& dims) {
  const DType dtype = Operands(a, b).common_dtype(Domain::Floats);
  return to(vector_norm(widen_to(a, dtype) - b, order, dims), dtype);
}

/// Rows without elements have no largest one, but their distance is zero in any norm.
double order_for(const Tensor& rows, double order) {
  return order == infinity && surely(rows.size(-1) == 0) ? 1 : order;
}

Tensor cdist(const Tensor& a, const Tensor& b, double order, OptionalDim /*compute_mode*/) {
  check_rank(a, "x1", 2);
  check_rank(b, "x2", 2);
  if (!(order >= 0)) fail<ValueError>("p is {}, but must not be negative.", order);
  if (!expect(a.size(-1) == b.size(-1))) {
    fail<ShapeError>("{} and {} must have equally many columns.", a.sizes(), b.sizes());
  }
  return distances(unsqueeze(a, -2), unsqueeze(b, -3), order_for(a, order), -1);
}

Tensor pdist(const Tensor& x, double order) {
  check_rank(x, "the input", 2, 2);
  const SymInt rows = x.size(0);
  const Tensor pairs = arange(rows * (rows - 1) / 2);
  const Tensor row = arange(rows);
  const Tensor starts = floor_divide(row * ((2 * rows) - 1 - row), 2);
  const Tensor first = insertion_points(starts, pairs, true) - 1;
  const Tensor second = pairs - index_select(starts, 0, first) + first + 1;
  return distances(index_select(x, 0, first), index_select(x, 0, second), order_for(x, order), -1);
}

Tensor pairwise_distance(const Tensor& a, const Tensor& b, double order, double eps,
                         KeepDim keepdim) {
  const DType dtype = Operands(a, b).common_dtype(Domain::ToFloats);
  return vector_norm(to(a, dtype) - b + eps, order, -1, keepdim);
}

Tensor cosine_similarity(const Tensor& a, const Tensor& b, int64_t dim, double eps) {
  const DType dtype = Operands(a, b).common_dtype(Domain::Floats);
  Tensors units = broadcast_tensors({to(a, dtype), to(b, dtype)});
  for (Tensor& x : units) {
    const Tensor norm = vector_norm(x, 2, dim, KeepDim::Yes);
    x = x / (norm + detach(relu(eps - norm)));  // The lower limit leaves the gradient alone.
  }
  return sum(units[0] * units[1], dim);
}

void add_distances(Catalog& catalog) {
  catalog.add("aten::dist(Tensor self, Tensor other, Scalar p=2) -> Tensor",
              [](const Tensor& a, const Tensor& b, double p) { return vector_norm(a - b, p); });
  catalog.add("aten::cdist(Tensor x1, Tensor x2, float p=2., int? compute_mode=None) -> Tensor",
              cdist);
  catalog.add("aten::pdist(Tensor self, float p=2.) -> Tensor", pdist);
  catalog.add(
      "aten::pairwise_distance(Tensor x1, Tensor x2, float p=2., float eps=1e-06, "
      "bool keepdim=False) -> Tensor",
      pairwise_distance);
  catalog.add("aten::cosine_similarity(Tensor x1, Tensor x2, int dim=1, float eps=1e-08) -> Tensor",
              cosine_similarity);
}

}  // namespace

void add_products(Catalog& catalog) {
  catalog.registry().add<NarrowBilinear>();
  const auto add_with_addend = [&](std::string_view name, std::string_view first,
                                   std::string_view second, auto body) {
    catalog.add(fmt::format("aten::{}(Tensor self, Tensor {}, Tensor {}, *, Scalar beta=1, "
                            "Scalar alpha=1) -> Tensor",
                            name, first, second),
                body, InPlace::Too);
  };
  add_with_addend("addmv", "mat", "vec", addmv);
  add_with_addend("addr", "vec1", "vec2", addr);
  add_with_addend("baddbmm", "batch1", "batch2", add_product<bmm>);
  add_with_addend("addbmm", "batch1", "batch2", addbmm);
  catalog.add("aten::dot(Tensor self, Tensor tensor) -> Tensor", dot);
  catalog.add("aten::vdot(Tensor self, Tensor other) -> Tensor", dot);
  catalog.add("aten::mv(Tensor self, Tensor vec) -> Tensor", mv);
  catalog.add("aten::outer(Tensor self, Tensor vec2) -> Tensor", outer);
  catalog.add("aten::inner(Tensor self, Tensor other) -> Tensor",
              [](const Tensor& a, const Tensor& b) {
                return a.dim() == 0 || b.dim() == 0 ? a * b : tensordot(a, b, -1, -1);
              });
  catalog.add("aten::linalg_vecdot(Tensor x, Tensor y, *, int dim=-1) -> Tensor",
              [](const Tensor& a, const Tensor& b, int64_t dim) {
                check_floating(a);
                // Only for two vectors does PyTorch leave the products unrounded.
                return to(a.dim() == 1 && b.dim() == 1 ? sum(widen(a) * b, dim) : sum(a * b, dim),
                          a.dtype());
              });
  catalog.add(
      "aten::tensordot(Tensor self, Tensor other, int[] dims_self, int[] dims_other) -> Tensor",
      tensordot);
  catalog.add("aten::kron(Tensor self, Tensor other) -> Tensor", kron);
  catalog.add(
      "aten::bilinear(Tensor input1, Tensor input2, Tensor weight, Tensor? bias=None) -> Tensor",
      bilinear);
  catalog.add("aten::cross(Tensor self, Tensor other, int? dim=None) -> Tensor", cross);
  catalog.add("aten::linalg_cross(Tensor self, Tensor other, *, int dim=-1) -> Tensor",
              cross_along);
  catalog.add("aten::linalg_multi_dot(Tensor[] tensors) -> Tensor", multi_dot);
  catalog.add("aten::linalg_vander(Tensor x, *, SymInt? N=None) -> Tensor", vander);
  add_distances(catalog);
}

}  // namespace taper::detail::by_name
