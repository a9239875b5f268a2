// Medians, quantiles and k-th values.

#include "taper/ops/catalog.h"
#include "taper/ops/reduction/reduced_dims.h"
#include "taper/ops/requirement.h"

namespace taper {
using namespace detail;
namespace {

/// The elements of `x` at `positions`, which has size 1 along `dim`, and those positions.
Tensors picked(const Tensor& x, int64_t dim, const Tensor& positions, KeepDim keepdim) {
  const Tensor values = gather(x, dim, positions);
  if (keepdim == KeepDim::Yes) return {values, positions};
  return {squeeze(values, dim), squeeze(positions, dim)};
}

/// The lower of the two middle elements. Unless NaN is skipped, the first NaN is the median.
template <bool skips_nan>
Tensors median_along(const Tensor& x, int64_t dim, KeepDim keepdim) {
  ReducedDims(x, dim, keepdim).check_not_empty();
  const Tensor numbers = sum(~isnan(x), dim, KeepDim::Yes);
  Tensor rank = floor_divide(clamp(numbers - 1, 0), 2);
  if (!skips_nan) rank = where(numbers < extent_of(x, dim), numbers, rank);
  return picked(x, dim, gather(argsort(x, dim), dim, rank), keepdim);
}

template <bool skips_nan>
struct MedianOfAll {
  static constexpr std::string_view schema =
      skips_nan ? std::string_view("aten::nanmedian(Tensor self) -> Tensor")
                : std::string_view("aten::median(Tensor self) -> Tensor");
  static Tensor body(const Tensor& x) {
    // The median of nothing is NaN.
    const Tensor filler = to(full({1 - min(x.numel(), 1)}, not_a_number), x.dtype());
    return median_along<skips_nan>(cat({flatten(x), filler}), 0, KeepDim::No).front();
  }
  /// Equal elements share the gradient.
  static Tensor backward(const Tensor& grad, const Tensor& x, const Tensor& y) {
    const Tensor chosen = (x == y) | (isnan(x) & isnan(y));
    return where(chosen, grad / sum(chosen), 0);
  }
  static void vjp(Tape& tape, const Tensor& x) { tape.gradient(x, backward, x, tape.result()); }
};

Tensors kthvalue(const Tensor& x, const SymInt& k, int64_t dim, KeepDim keepdim) {
  if (!expect(k >= 1, Fault::Index)) fail<IndexError>("k is {}, but counts from 1.", k);
  const Tensor smallest = topk(detach(x), k, dim, Order::Ascending).indices;
  return picked(x, dim, x.dim() == 0 ? smallest : fresh(narrow(smallest, dim, k - 1, 1)), keepdim);
}

/// The elements of the sorted `rows` at fractional `ranks`.
Tensor at_ranks(const Tensor& rows, const Tensor& ranks, std::string_view interpolation) {
  const auto at = [&](const Tensor& whole) { return gather(rows, -1, to(whole, DType::Int64)); };
  if (interpolation == "lower") return at(floor(ranks));
  if (interpolation == "higher") return at(ceil(ranks));
  if (interpolation == "nearest") return at(round(ranks));
  const Tensor below = at(floor(ranks));
  if (interpolation == "midpoint") return lerp(below, at(ceil(ranks)), 0.5);
  if (interpolation == "linear") return lerp(below, at(ceil(ranks)), frac(ranks));
  fail<ValueError>("interpolation is '{}', but must be linear, lower, higher, midpoint or nearest.",
                   interpolation);
}

template <bool skips_nan>
Tensor quantile(const Tensor& x, const Operand& q, OptionalDim dim, KeepDim keepdim,
                std::string_view interpolation) {
  check_floating(x);
  const Tensor levels = widen_to(q, x.dtype());
  check_rank(levels, "q", 0, 1);
  require((levels >= 0) & (levels <= 1), Requirement::UnitInterval);
  const ReducedDims reduced(x, dim ? Dims(*dim) : Dims(), keepdim);
  reduced.check_not_empty();
  const Tensor rows = sort(widen(dim ? with_rank(movedim(x, *dim, -1), 1) : flatten(x))).values;
  const Tensor numbers = sum(~isnan(rows), -1, KeepDim::Yes);
  Tensor ranks = flatten(levels) * clamp(numbers - 1, 0);
  if (!skips_nan) ranks = where(numbers < rows.size(-1), rows.size(-1) - 1, ranks);
  const Tensor values = movedim(at_ranks(rows, ranks, interpolation), -1, 0);
  return to(reshape(values, joined(levels.sizes(), reduced.result_sizes())), x.dtype());
}

template <bool skips_nan>
void add_medians(Catalog& catalog) {
  const std::string name = skips_nan ? "aten::nan" : "aten::";
  catalog.add(name +
                  "median.dim(Tensor self, int dim, bool keepdim=False) "
                  "-> (Tensor values, Tensor indices)",
              median_along<skips_nan>);
  catalog.add(name +
                  "quantile(Tensor self, Tensor q, int? dim=None, bool keepdim=False, *, "
                  "str interpolation=\"linear\") -> Tensor",
              quantile<skips_nan>, {.autocast = CastPolicy::Widen});
}

}  // namespace

void detail::register_quantile(Registry& registry) {
  registry.add<MedianOfAll<false>, MedianOfAll<true>>();

  Catalog catalog(registry);
  catalog.add(
      "aten::kthvalue(Tensor self, SymInt k, int dim=-1, bool keepdim=False) "
      "-> (Tensor values, Tensor indices)",
      kthvalue);
  add_medians<false>(catalog);
  add_medians<true>(catalog);
}

}  // namespace taper
