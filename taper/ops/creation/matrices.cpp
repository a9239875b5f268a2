// Diagonal, block-diagonal and Vandermonde matrices, and the indices of triangles.

#include <algorithm>
#include "taper/ops/catalog.h"
#include "taper/ops/reduction/search.h"

namespace taper {
using namespace detail;
namespace {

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

Tensor vander(const Tensor& given, const std::optional<SymInt>& columns) {
  const Tensor x = with_rank(given, 1);
  const Tensor repeated = expand_dim(unsqueeze(x, -1), -1, columns.value_or(x.size(-1)) - 1);
  return pad(cumprod(repeated, -1), {1, 0}, 1);
}

}  // namespace

void detail::register_matrices(Registry& registry) {
  Catalog catalog(registry);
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
  catalog.add("aten::linalg_vander(Tensor x, *, SymInt? N=None) -> Tensor", vander);
}

}  // namespace taper
