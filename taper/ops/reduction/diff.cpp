// Differences between neighbours, and integration by the trapezoidal rule.

#include "taper/ops/catalog.h"
#include "taper/ops/pointwise/pointwise.h"
#include "taper/ops/preconditions.h"

namespace taper {
using namespace detail;
namespace {

Tensor but_first(const Tensor& x, int64_t dim) { return slice(x, dim, 1); }

Tensor but_last(const Tensor& x, int64_t dim) { return slice(x, dim, 0, -1); }

Tensor diff(const Tensor& x, int64_t times, int64_t dim, const Tensor& before,
            const Tensor& after) {
  if (times < 0) fail<ValueError>("n is {}, but must not be negative.", times);
  if (limit_pieces(times) == 0) return clone(x);
  Tensors parts = {before, x, after};
  std::erase_if(parts, [](const Tensor& part) { return !part.defined(); });
  Tensor result = parts.size() == 1 ? x : cat(parts, dim);
  constexpr int64_t few = 16;  // Stopping early takes a guard, which is not worth it for so few.
  for (int64_t i = 0; i < times && (i < few || !surely(result.size(dim) == 0)); ++i) {
    const Tensor next = but_first(result, dim);
    const Tensor previous = but_last(result, dim);
    result = result.dtype() == DType::Bool ? next != previous : next - previous;
  }
  return result;
}

/// Integrates `y` by trapezoids over `steps`: one spacing, or the positions of its samples.
template <bool is_cumulative>
Tensor trapezoid(const Tensor& y, const Operand& steps, int64_t dim) {
  dim = wrap_dim(dim, y.dim());
  const DType dtype = Operands(y, steps).common_dtype(Domain::ToFloats);
  Tensor widths = widen_to(steps, dtype);
  if (steps.is_tensor()) {
    if (widths.dim() == 1)
      widths = view(widths, joined({y.size(dim)}, Shape(y.dim() - dim - 1, 1)));
    widths = diff(with_rank(widths, y.dim()), 1, dim, {}, {});
  }
  const Tensor heights = widen_to(y, dtype);
  const Tensor areas = (but_first(heights, dim) + but_last(heights, dim)) * widths / 2;
  return to(is_cumulative ? cumsum(areas, dim) : sum(areas, dim), dtype);
}

template <bool is_cumulative>
void add_trapezoid(Catalog& catalog, std::string_view name) {
  catalog.add(fmt::format("aten::{}.x(Tensor y, Tensor x, *, int dim=-1) -> Tensor", name),
              trapezoid<is_cumulative>);
  catalog.add(fmt::format("aten::{}.dx(Tensor y, *, Scalar dx=1, int dim=-1) -> Tensor", name),
              trapezoid<is_cumulative>);
}

}  // namespace

void detail::register_diff(Registry& registry) {
  Catalog catalog(registry);
  catalog.add(
      "aten::diff(Tensor self, int n=1, int dim=-1, Tensor? prepend=None, Tensor? append=None) "
      "-> Tensor",
      diff);
  add_trapezoid<false>(catalog, "trapezoid");
  add_trapezoid<true>(catalog, "cumulative_trapezoid");
}

}  // namespace taper
