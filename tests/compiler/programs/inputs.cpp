#include "tests/compiler/programs/inputs.h"

#include <algorithm>

#include "taper/core/tensor/tensor_impl.h"
#include "tests/compiler/programs/vocabulary.h"

namespace taper::test {
namespace {

using detail::TensorType;
using Grad = InputKind::Grad;

TensorType layout_of(const InputKind& kind, const Palette& palette) {
  TensorType layout{kind.dtype};
  for (const InputKind::Dimension& dimension : kind.dimensions) {
    layout.sizes.push_back(palette.at(dimension.size));
    layout.strides.push_back(0);
  }
  int64_t inside = 1;
  for (const int64_t dim : kind.order) {
    const int64_t stride = inside * kind.dimensions[dim].spacing;
    layout.strides[dim] = stride;
    inside = std::max(inside, stride * layout.sizes[dim].value());
  }
  return layout;
}

int64_t capacity(const Tensor& x, DType dtype) {
  return x.impl().storage->bytes.value() / itemsize(dtype);
}

Var add_root(Draft& d, const InputKind& kind, const Shape& sizes) {
  const Var root =
      d.add(STEP(sample, sizes, kind.dtype, d.dice.below(100), d.theme.has_special_values));
  if (kind.grad != Grad::Computed) return root;
  d.add(STEP(require_grad, root));
  // A view of a leaf has a history too, but cannot be written to.
  return d.dice.percent(85) ? d.add(STEP(clone, root)) : root;
}

/// A tensor in scope whose storage has room for `layout`, seen as that dtype.
std::optional<Var> find_host(Draft& d, const InputKind& kind, const TensorType& layout) {
  const bool may_differ = d.theme.has_dtype_views && kind.dtype != DType::Bool;
  const std::optional<Var> host = d.find([&](const Tensor& x) {
    if (capacity(x, kind.dtype) < span(layout)) return false;
    if (kind.grad == Grad::Computed) return x.dtype() == kind.dtype && x.requires_grad();
    return x.dtype() == kind.dtype || (may_differ && x.dtype() != DType::Bool);
  });
  if (!host || d[*host].dtype() == kind.dtype) return host;
  const int64_t count =
      capacity(d[*host], kind.dtype) * itemsize(kind.dtype) / itemsize(d[*host].dtype());
  return d.add(STEP(view, d.add(STEP(as_strided, *host, Shape{count}, Shape{1}, 0)), kind.dtype));
}

Var place(Draft& d, const InputKind& kind, const TensorType& layout) {
  std::optional<Var> host;
  if (d.dice.percent(45)) host = find_host(d, kind, layout);
  if (!host && is_contiguous(layout) && d.dice.percent(60)) return add_root(d, kind, layout.sizes);
  if (!host) host = add_root(d, kind, {span(layout) + d.dice.among({0, 1, 3, 8, 20})});
  const int64_t spare = capacity(d[*host], kind.dtype) - span(layout).value();
  return d.add(STEP(as_strided, *host, layout.sizes, layout.strides, d.dice.between(0, spare)));
}

}  // namespace

Palette draw_palette(Dice& dice) {
  Palette palette;
  for (int64_t& size : palette)
    size = dice.percent(2) ? 0 : dice.among({1, 2, 2, 3, 3, 4, 4, 5, 6});
  if (dice.percent(8)) palette = {dice.among({16, 17, 35}), dice.between(1, 3), 2};
  return palette;
}

Palette draw_long_palette(Dice& dice) {
  const auto near = [&](int64_t size) { return size + dice.among({-1, 0, 0, 1, 7}); };
  switch (dice.below(4)) {
    case 0: return {near(dice.among({64, 256, 1024})), dice.between(1, 40), dice.between(1, 5)};
    case 1: return {near(dice.among({512, 640})), near(dice.among({128, 384})), dice.between(1, 2)};
    case 2: return {near(dice.among({4096, 16384})), dice.between(8, 20), dice.between(1, 3)};
    default: return {near(dice.among({65536, 140000})), dice.between(1, 3), dice.between(1, 2)};
  }
}

int64_t draw_other_size(Dice& dice, int64_t size) {
  int64_t other = dice.percent(50) ? size + dice.between(1, 3) : draw_palette(dice).front();
  if (dice.percent(25)) other = dice.below(2);
  return other != size ? other : size + 1;
}

InputKind draw_input_kind(Draft& d) {
  InputKind kind{d.dtype(), Grad::None};
  if (d.theme.has_gradients && is_floating(kind.dtype) && d.dice.percent(75)) {
    // A backward pass inside may not reach history made outside.
    kind.grad = d.dice.percent(d.theme.has_inner_backward ? 97 : 45) ? Grad::Leaf : Grad::Computed;
  }
  const int64_t rank = d.dice.among({0, 1, 1, 1, 2, 2, 2, 2, 2, 3});
  const bool is_plain = d.dice.percent(50);
  for (int64_t dim = 0; dim < rank; ++dim) {
    const auto size = static_cast<size_t>(d.dice.between(dim == 2 ? 1 : 0, 2));
    kind.dimensions.push_back({size, is_plain ? 1 : d.dice.among({1, 1, 1, 1, 1, 2, 2, 3, 0})});
    kind.order.push_back(rank - 1 - dim);
  }
  if (d.theme.has_long_axes) {
    const std::vector<int64_t> sizes = d.dice.permutation(rank);
    for (int64_t dim = 0; dim < rank; ++dim) kind.dimensions[dim].size = sizes[dim];
  }
  if (!is_plain) kind.order = d.dice.permutation(rank);
  return kind;
}

Var add_input(Draft& d, const InputKind& kind, const Palette& palette) {
  const TensorType layout = layout_of(kind, palette);
  const std::optional<Var> twin = d.find([&](const Tensor& x) {
    return x.dtype() == kind.dtype && x.sizes() == layout.sizes && x.strides() == layout.strides;
  });
  if (twin && d.dice.percent(20)) return *twin;
  Var input = twin && d.dice.percent(20) ? d.add(STEP(alias, *twin)) : place(d, kind, layout);
  if (kind.grad == Grad::Computed) return input;
  if (d[input].requires_grad() || d.dice.percent(20)) input = d.add(STEP(detach, input));
  return kind.grad == Grad::Leaf ? d.add(STEP(require_grad, input)) : input;
}

}  // namespace taper::test
