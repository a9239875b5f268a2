// Further operators that copy elements to other positions, and differences between neighbours.

#include <algorithm>

#include "taper/ops/catalog.h"
#include "taper/ops/preconditions.h"

namespace taper::detail::by_name {
namespace {

Tensor roll(const Tensor& x, const Shape& shifts, const Dims& dims) {
  if (dims.empty() && shifts.size() == 1) return view(roll(flatten(x), shifts, 0), x.sizes());
  if (dims.empty() || shifts.size() != dims.size()) {
    fail<ValueError>("shifts {} must have a number for each of the dimensions {}.", shifts, dims);
  }
  Tensor rolled = x;
  for (size_t i = 0; i < dims.size(); ++i) {
    const SymInt size = x.size(dims[i]);
    rolled = index_select(rolled, dims[i], (arange(size) - shifts[i]) % max(size, 1));
  }
  return rolled;
}

Tensor rot90(const Tensor& x, int64_t turns, const Dims& plane) {
  if (wrap_dims(plane, x.dim()).size() != 2) fail<ValueError>("{} is not two dimensions.", plane);
  switch (turns & 3) {
    case 0: return fresh(x);
    case 1: return transpose(flip(x, plane[1]), plane[0], plane[1]);
    case 2: return flip(x, plane);
    default: return transpose(flip(x, plane[0]), plane[0], plane[1]);
  }
}

Tensor tile(const Tensor& x, Shape repeats) {
  while (std::ssize(repeats) < x.dim()) repeats.insert(repeats.begin(), 1);
  return repeat(x, repeats);
}

Tensor diag_embed(const Tensor& x, int64_t offset, int64_t dim1, int64_t dim2) {
  check_rank(x, "the input", 1);
  const Dims plane = wrap_dims({dim1, dim2}, x.dim() + 1);
  const SymInt side = x.size(-1) + max(offset, -SymInt(offset));
  Shape sizes = sizes_between(x, 0, x.dim() - 1);
  sizes.insert(sizes.begin() + std::ranges::min(plane), side);
  sizes.insert(sizes.begin() + std::ranges::max(plane), side);
  return diagonal_scatter(zeros(sizes, x.dtype()), x, offset, plane[0], plane[1]);
}

Tensor diag(const Tensor& x, int64_t offset) {
  check_rank(x, "the input", 1, 2);
  return x.dim() == 1 ? diag_embed(x, offset, 0, 1) : fresh(diagonal(x, offset));
}

Tensor block_diag(Tensors blocks) {
  if (blocks.empty()) return zeros({1, 0});
  SymInt columns = 0;
  for (Tensor& block : blocks) {
    check_rank(block, "a block", 0, 2);
    block = with_rank(block, 2);
    columns += block.size(1);
  }
  SymInt before = 0;
  for (Tensor& block : blocks) {
    const SymInt end = before + block.size(1);
    block = pad(block, {std::exchange(before, end), columns - end});
  }
  return cat(blocks);
}

/// The positions that a triangle keeps: all rows, then all columns.
template <bool is_upper>
Tensor triangle_indices(int64_t rows, int64_t columns, int64_t offset, OptionalDType dtype) {
  check_sizes({rows, columns});
  const SymInt shift = std::clamp(offset, -rows, columns);
  // The rows of a lower triangle with this shift grow by one until they are full.
  const auto lower_count = [&](const SymInt& by) {
    const auto wedge = [](const SymInt& side) { return max(side, 0) * (max(side, 0) + 1) / 2; };
    return wedge(rows + by) - wedge(by) - wedge(rows + by - columns) + wedge(by - columns);
  };
  const SymInt count =
      is_upper ? (SymInt(rows) * columns) - lower_count(shift - 1) : lower_count(shift);
  const Tensor diagonal_column = arange(rows) + shift;
  const Tensor first = is_upper ? clamp(diagonal_column, 0, columns) : zeros({rows}, DType::Int64);
  const Tensor lengths = is_upper ? columns - first : clamp(diagonal_column + 1, 0, columns);
  const Tensor ends = cumsum(lengths, 0);
  const Tensor row = insertion_points(ends, arange(count), true);
  const Tensor column = arange(count) + index_select(first + lengths - ends, 0, row);
  return to(stack({row, column}), dtype.value_or(DType::Int64));
}

/// Each position, as often as its count says.
Tensor repeated_positions(const Tensor& counts, const std::optional<SymInt>& given_total) {
  check_rank(counts, "repeats", 1, 1);
  if (!is_integer(counts.dtype())) fail<DTypeError>("repeats is {}, not integers.", counts.dtype());
  require(counts >= 0, Requirement::NotNegative);
  if (given_total) require(sum(counts) == *given_total, Requirement::Total);
  const SymInt total = given_total ? *given_total : item(sum(counts)).to_int();
  return to(insertion_points(cumsum(counts, 0), arange(total), true), counts.dtype());
}

Tensor repeat_interleave(const Tensor& x, const Operand& repeats, OptionalDim along,
                         const std::optional<SymInt>& total) {
  const Tensor input = along ? x : flatten(x);
  const int64_t dim = wrap_dim(along.value_or(0), input.dim());
  if (repeats.is_tensor()) {
    const Tensor counts = expand(repeats.tensor(), {input.size(dim)});
    return index_select(input, dim, repeated_positions(counts, total));
  }
  const SymInt count = repeats.scalar().to_int();
  if (!expect(count >= 0, Fault::Value)) fail<ValueError>("repeats is negative: {}.", count);
  if (total && !expect(*total == count * input.size(dim))) {
    fail<ShapeError>("output_size is {}, not {}.", *total, count * input.size(dim));
  }
  return flatten(fresh(expand_dim(unsqueeze(input, dim + 1), dim + 1, count)), dim, dim + 1);
}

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

void add_assembly(Catalog& catalog) {
  catalog.add("aten::roll(Tensor self, SymInt[1] shifts, int[1] dims=[]) -> Tensor", roll);
  catalog.add("aten::rot90(Tensor self, int k=1, int[] dims=[0, 1]) -> Tensor", rot90);
  catalog.add("aten::flipud(Tensor self) -> Tensor", [](const Tensor& x) { return flip(x, 0); });
  catalog.add("aten::fliplr(Tensor self) -> Tensor", [](const Tensor& x) { return flip(x, 1); });
  catalog.add("aten::tile(Tensor self, SymInt[] dims) -> Tensor", tile);
  catalog.add("aten::diag(Tensor self, int diagonal=0) -> Tensor", diag);
  catalog.add("aten::diag_embed(Tensor self, int offset=0, int dim1=-2, int dim2=-1) -> Tensor",
              diag_embed);
  catalog.add("aten::diagflat(Tensor self, int offset=0) -> Tensor",
              [](const Tensor& x, int64_t offset) { return diag(flatten(x), offset); });
  catalog.add("aten::block_diag(Tensor[] tensors) -> Tensor", block_diag);
  catalog.add(
      "aten::tril_indices(int row, int col, int offset=0, *, ScalarType? dtype=4) -> Tensor",
      triangle_indices<false>);
  catalog.add(
      "aten::triu_indices(int row, int col, int offset=0, *, ScalarType? dtype=4) -> Tensor",
      triangle_indices<true>);
  catalog.add(
      "aten::repeat_interleave.Tensor(Tensor repeats, *, SymInt? output_size=None) -> Tensor",
      repeated_positions);
  catalog.add(
      "aten::repeat_interleave.self_Tensor(Tensor self, Tensor repeats, int? dim=None, *, "
      "SymInt? output_size=None) -> Tensor",
      repeat_interleave);
  catalog.add(
      "aten::diff(Tensor self, int n=1, int dim=-1, Tensor? prepend=None, Tensor? append=None) "
      "-> Tensor",
      diff);
  add_trapezoid<false>(catalog, "trapezoid");
  add_trapezoid<true>(catalog, "cumulative_trapezoid");
}

}  // namespace taper::detail::by_name
