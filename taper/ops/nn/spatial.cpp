#include "taper/ops/nn/spatial.h"

#include <algorithm>

#include "taper/ops/creation/creation.h"
#include "taper/ops/indexing/selection.h"
#include "taper/ops/pointwise/infix.h"
#include "taper/ops/pointwise/ternary.h"
#include "taper/ops/preconditions.h"
#include "taper/ops/reduction/reduced_dims.h"
#include "taper/ops/reduction/reduction.h"
#include "taper/ops/view/rearrange.h"

namespace taper::detail {
namespace {

/// The lowest of the `positions` at which `values` equals `peak`, or `limit`. A NaN counts with the
/// complement of its position, so it comes before all numbers, and the last one first. Made of
/// other operators, it would cost eager mode two int64 for each element of each window.
struct LowestAtPeak {
  static constexpr std::string_view schema =
      "prims::lowest_at_peak(Tensor values, Tensor peak, Tensor positions, int[] dim, "
      "SymInt limit) -> Tensor";
  static constexpr Form form = Form::Reduce;
  static constexpr bool differentiable = false;

  static TensorType infer(const Tensor& values, const Tensor& peak, const Tensor& positions,
                          const Dims& dims, const SymInt& /*limit*/) {
    need_broadcast(peak, values.sizes());
    need_broadcast(positions, values.sizes());
    return contiguous_type(DType::Int64, ReducedDims(values, dims, KeepDim::No).result_sizes());
  }

  static Expr lower(Lowering& loop, const Index& at, const Tensor& values, const Tensor& peak,
                    const Tensor& positions, const Dims& dims, const SymInt& limit) {
    const Index source = ReducedDims(values, dims, KeepDim::No).source_of(loop, at);
    const DType wide = compute_dtype(values.dtype());
    const Expr value = cast(loop.load(values, source), wide);
    const Expr position = load_broadcast(loop, positions, source, DType::Int64);
    const Expr among_numbers =
        select(value == load_broadcast(loop, peak, source, wide), position, like(position, limit));
    return loop.reduce(loop::Reduction::Min,
                       select(apply(Op::Ne, value, value), ~position, among_numbers));
  }
};

}  // namespace

MemoryFormat channels_last_format(int64_t rank) {
  if (rank == 4) return MemoryFormat::ChannelsLast;
  return rank == 5 ? MemoryFormat::ChannelsLast3d : MemoryFormat::Contiguous;
}

MemoryFormat nearest_format(const Tensor& x) {
  if (x.dim() < 2) return MemoryFormat::Contiguous;
  Dims channels_last = dim_range(0, x.dim());
  std::rotate(channels_last.begin() + 1, channels_last.begin() + 2, channels_last.end());
  const bool matches = memory_order(type_of(x)) == channels_last;
  return matches ? channels_last_format(x.dim()) : MemoryFormat::Contiguous;
}

MemoryFormat pooled_format(const Tensor& x, int64_t rank) {
  return x.dim() == rank + 2 ? nearest_format(x) : MemoryFormat::Contiguous;
}

Dims per_dimension(const Dims& values, int64_t rank, std::string_view role, int64_t least) {
  if (values.size() != 1 && std::ssize(values) != rank) {
    fail<ValueError>("{} {} must be one number, or one for each of {} dimensions.", role, values,
                     rank);
  }
  if (std::ranges::min(values) < least) {
    fail<ValueError>("{} {} must be at least {}.", role, values, least);
  }
  return values.size() == 1 ? Dims(rank, values.front()) : values;
}

void check_spatial(const Tensor& x, int64_t rank) {
  if (x.dim() != rank + 1 && x.dim() != rank + 2) {
    fail<ShapeError>(
        "the input {} must have {} dimensions, starting with batch and channels, or {} without "
        "the batch.",
        x.sizes(), rank + 2, rank + 1);
  }
  for (const SymInt& size : spatial_sizes(x, rank)) {
    if (!expect(size != 0))
      fail<ShapeError>("the input {} has an empty spatial dimension.", x.sizes());
  }
}

Shape spatial_sizes(const Tensor& x, int64_t rank) {
  return {x.sizes().end() - rank, x.sizes().end()};
}

Tensor along_channels(const Tensor& values, const Tensor& x) {
  if (!values.defined()) return values;
  Shape sizes(x.dim() - 1, 1);
  sizes.front() = values.size(0);
  return view(values, sizes);
}

Tensor position_of_largest(const Tensor& values, const Tensor& positions, const Dims& inside,
                           const SymInt& limit) {
  // Reduced as max pooling does it, so that a compiler can merge the two.
  Tensor peak = amax(values, inside);
  while (peak.dim() < values.dim()) peak = unsqueeze(peak, -1);
  const Tensor first = call<LowestAtPeak>(values, peak, positions, inside, limit);
  return where(first < 0, ~first, first);
}

Shape Sliding::places(const Shape& sizes, const Shape& kernel) const {
  Shape counts;
  for (int64_t d = 0; d < rank(); ++d) {
    const SymInt room = sizes[d] + before[d] + after[d] - reach(d, kernel[d]);
    if (!expect(room >= 0)) {
      fail<ShapeError>(
          "the kernel {} with dilation {} does not fit the spatial sizes {} with padding {}. "
          "Use a larger input or more padding.",
          kernel, dilation, sizes, before);
    }
    counts.push_back((room / stride[d]) + 1);
  }
  return counts;
}

Tensor Sliding::windows(const Tensor& x, const Shape& kernel, const Scalar& fill) const {
  Shape widths;
  bool is_padded = false;
  for (int64_t d = rank(); d-- > 0;) {
    widths.push_back(before[d]);
    widths.push_back(after[d]);
    is_padded = is_padded || before[d] > 0 || after[d] > 0;
  }
  Tensor covered = is_padded ? pad(x, widths, fill) : x;
  for (int64_t d = 0; d < rank(); ++d) {
    covered = unfold(covered, x.dim() - rank() + d, reach(d, kernel[d]), stride[d]);
    if (dilation[d] > 1) covered = slice(covered, -1, {}, {}, dilation[d]);
  }
  return covered;
}

Tensor Sliding::add_windows(const Tensor& values, const Shape& sizes) const {
  const int64_t first = values.dim() - (2 * rank());
  Selection covered = {.sizes = values.sizes(), .axes = dim_range(0, first)};
  Shape padded = sizes_between(values, 0, first);
  for (int64_t d = 0; d < rank(); ++d) {
    padded.push_back(sizes[d] + before[d] + after[d]);
    covered.axes.push_back(Selection::looked_up);
    covered.positions.push_back((positions_along(values, first + d) * stride[d]) +
                                (positions_along(values, first + rank() + d) * dilation[d]));
  }
  Tensor sums = put(zeros(padded, values.dtype()),
                    {.selection = covered, .values = values, .accumulate = true});
  for (int64_t d = 0; d < rank(); ++d) sums = narrow(sums, first + d, before[d], sizes[d]);
  return sums;
}

SymInt part_of(const Tensor& x, int64_t dim, const SymInt& parts) {
  if (!expect(parts > 0) || !expect(x.size(dim) % parts == 0)) {
    fail<ShapeError>("dimension {} of {} does not split into {} parts.", dim, x.sizes(), parts);
  }
  return x.size(dim) / parts;
}

void register_spatial(Registry& registry) { registry.add<LowestAtPeak>(); }

}  // namespace taper::detail
