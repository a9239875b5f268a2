// Contractions over several dimensions, and the Kronecker, bilinear and cross products.

#include <algorithm>
#include "taper/ops/autocast.h"
#include "taper/ops/catalog.h"

namespace taper {
using namespace detail;
namespace {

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

}  // namespace

void detail::register_tensor_products(Registry& registry) {
  registry.add<NarrowBilinear>();

  Catalog catalog(registry);
  catalog.add("aten::inner(Tensor self, Tensor other) -> Tensor",
              [](const Tensor& a, const Tensor& b) {
                return a.dim() == 0 || b.dim() == 0 ? a * b : tensordot(a, b, -1, -1);
              },
              {.autocast = CastPolicy::Enter});
  catalog.add(
      "aten::tensordot(Tensor self, Tensor other, int[] dims_self, int[] dims_other) -> Tensor",
      tensordot, {.autocast = CastPolicy::Enter});
  catalog.add("aten::kron(Tensor self, Tensor other) -> Tensor", kron);
  catalog.add(
      "aten::bilinear(Tensor input1, Tensor input2, Tensor weight, Tensor? bias=None) -> Tensor",
      bilinear);
  catalog.add("aten::cross(Tensor self, Tensor other, int? dim=None) -> Tensor", cross);
  catalog.add("aten::linalg_cross(Tensor self, Tensor other, *, int dim=-1) -> Tensor",
              cross_along);
}

}  // namespace taper
