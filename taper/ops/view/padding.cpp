// Padding with a constant, or with the input's own elements.

#include "taper/ops/view/padding.h"
#include "taper/ops/catalog.h"

namespace taper {
using namespace detail;
namespace {

struct Pad {
  static constexpr std::string_view schema =
      "aten::constant_pad_nd(Tensor self, SymInt[] pad, Scalar value=0) -> Tensor";

  static Tensor along(const Tensor& x, int64_t dim, const SymInt& before, const SymInt& after,
                      const Scalar& value) {
    Shape sizes = x.sizes();
    sizes[dim] += before + after;
    if (!expect(sizes[dim] >= 0)) {
      fail<ShapeError>("widths {} and {} cut more than the {} elements of dimension {}.", before,
                       after, x.size(dim), dim);
    }
    const Tensor kept = slice(x, dim, max(-before, 0), max(x.size(dim) + min(after, 0), 0));
    const SymInt start = max(before, 0);
    return slice_scatter(full(sizes, value, x.dtype()), kept, dim, start, start + kept.size(dim));
  }

  static Tensor body(const Tensor& x, const Shape& widths, const Scalar& value) {
    if (widths.size() % 2 != 0 || std::ssize(widths) > 2 * x.dim()) {
      fail<ShapeError>("widths {} must be pairs, at most one for each dimension of {}.", widths,
                       x.sizes());
    }
    Tensor padded = x;
    for (int64_t pair = 0; 2 * pair < std::ssize(widths); ++pair) {
      const SymInt& before = widths[2 * pair];
      const SymInt& after = widths[(2 * pair) + 1];
      if (always((before == 0) & (after == 0))) continue;
      padded = along(padded, x.dim() - 1 - pair, before, after, value);
    }
    return padded.is_same(x) ? clone(x) : padded;
  }
};

enum class Border : uint8_t { Reflect, Replicate, Circular };

Tensor pad_dimension(const Tensor& x, int64_t dim, const SymInt& before, const SymInt& after,
                     Border border) {
  const SymInt size = x.size(dim);
  const SymInt widest = border == Border::Reflect ? size - 1 : size;
  if (border != Border::Replicate && !expect((before <= widest) & (after <= widest))) {
    fail<ShapeError>("widths {} and {} must be at most {} for dimension {} of {}.", before, after,
                     widest, dim, x.sizes());
  }
  if (!expect(size + before + after >= 0)) {
    fail<ShapeError>("widths {} and {} cut more than the {} elements of dimension {}.", before,
                     after, size, dim);
  }
  const Tensor at = arange(-before, size + after);
  if (border == Border::Replicate) return index_select(x, dim, clamp(at, 0, size - 1));
  if (border == Border::Reflect) return index_select(x, dim, widest - abs(widest - abs(at)));
  // It wraps around what is left after cutting.
  const SymInt first = max(-before, 0);
  return index_select(x, dim, ((at - first) % (size + min(after, 0) - first)) + first);
}

template <Border border>
Tensor pad_with_border(const Tensor& x, const Shape& widths) {
  const int64_t pairs = std::ssize(widths) / 2;
  if (widths.size() % 2 != 0 || pairs == 0 || x.dim() < pairs + 1 || x.dim() > pairs + 2) {
    fail<ShapeError>("widths {} must be a pair for each spatial dimension of {}.", widths,
                     x.sizes());
  }
  Tensor padded = x;
  for (int64_t pair = 0; pair < pairs; ++pair) {
    padded =
        pad_dimension(padded, x.dim() - 1 - pair, widths[2 * pair], widths[(2 * pair) + 1], border);
  }
  return padded;
}

/// `pad` stands for the padding operator that its mode and its widths choose.
CastPolicy padding_policy(Arguments arguments) {
  const std::string& mode = arguments[2].text();
  const bool widens = mode == "replicate" || (mode == "reflect" && arguments[1].list().size() < 6);
  return widens ? CastPolicy::Widen : CastPolicy::Keep;
}

}  // namespace

Tensor detail::pad_by_mode(const Tensor& x, const Shape& widths, std::string_view mode,
                           const OptionalScalar& value) {
  if (mode == "constant") return pad(x, widths, value.value_or(0));
  if (value && !is_constant(*value, 0)) fail<ValueError>("only constant padding takes a value.");
  if (mode == "reflect") return pad_with_border<Border::Reflect>(x, widths);
  if (mode == "replicate") return pad_with_border<Border::Replicate>(x, widths);
  if (mode == "circular") return pad_with_border<Border::Circular>(x, widths);
  fail<ValueError>("the mode is '{}', but must be constant, reflect, replicate or circular.", mode);
}

Tensor pad(const Tensor& x, const Shape& widths, const Scalar& value) {
  return call<Pad>(x, widths, value);
}

void detail::register_padding(Registry& registry) {
  registry.add<Pad>();

  Catalog catalog(registry);
  catalog.add(
      R"(aten::pad(Tensor self, SymInt[] pad, str mode="constant", float? value=None) -> Tensor)",
      pad_by_mode, {.choose_autocast = padding_policy});
  for (int rank = 1; rank <= 3; ++rank) {
    const std::string rest =
        fmt::format("_pad{}d(Tensor self, SymInt[{}] padding) -> Tensor", rank, 2 * rank);
    catalog.add("aten::reflection" + rest, pad_with_border<Border::Reflect>,
                {.autocast = rank < 3 ? CastPolicy::Widen : CastPolicy::Keep});
    catalog.add("aten::replication" + rest, pad_with_border<Border::Replicate>,
                {.autocast = CastPolicy::Widen});
  }
}

}  // namespace taper
