#pragma once

// What the operators on [batch, channels, spatial dimensions...] share.

#include <string_view>

#include "taper/ops/support.h"

namespace taper::detail {

/// The channels-last format for tensors of `rank`, or Contiguous if they have none.
MemoryFormat channels_last_format(int64_t rank);
/// The format that `x` is nearest to, which results made from it keep. Records no guard.
MemoryFormat nearest_format(const Tensor& x);
/// That of the result of pooling the last `rank` dimensions, and of the input's gradient.
MemoryFormat pooled_format(const Tensor& x, int64_t rank);

/// Autocast widens the arguments of a pooling only in three dimensions.
constexpr OperatorTraits pooling_traits(int64_t rank) {
  return {.autocast = rank == 3 ? CastPolicy::Widen : CastPolicy::Keep};
}

/// `values` with one value for each of `rank` dimensions, where a single one stands for all.
/// Throws if one is below `least`. `role` is how the message calls the list.
Dims per_dimension(const Dims& values, int64_t rank, std::string_view role, int64_t least);

/// Throws unless `x` is [channels, ...] or [batch, channels, ...] with `rank` further dimensions,
/// none of which is empty.
void check_spatial(const Tensor& x, int64_t rank);
/// The last `rank` sizes.
Shape spatial_sizes(const Tensor& x, int64_t rank);

/// A vector with an element for each channel, shaped to broadcast against `x`.
Tensor along_channels(const Tensor& values, const Tensor& x);

/// For each window of `values`, which runs along the last dimensions `inside`, the lowest of the
/// `positions` of its largest elements, or the highest of its NaNs. No position exceeds `limit`.
Tensor position_of_largest(const Tensor& values, const Tensor& positions, const Dims& inside,
                           const SymInt& limit);

/// How a kernel moves over the last dimensions of a tensor. Each list has a value for each.
struct Sliding {
  Dims stride;
  Dims before;  // The padding, which is not negative.
  Dims after;
  Dims dilation;

  int64_t rank() const { return std::ssize(stride); }

  /// How far a kernel of `size` reaches along spatial dimension `d`.
  SymInt reach(int64_t d, const SymInt& size) const { return ((size - 1) * dilation[d]) + 1; }

  /// How many places the kernel takes along each dimension. Throws if it has none.
  Shape places(const Shape& sizes, const Shape& kernel) const;

  /// [..., places..., kernel...]: what the kernel covers at each place, with `fill` as padding.
  Tensor windows(const Tensor& x, const Shape& kernel, const Scalar& fill) const;
  /// The transpose of `windows`: adds each to the elements that it covers, of spatial `sizes`.
  Tensor add_windows(const Tensor& values, const Shape& sizes) const;
};

/// The size of one of `parts` equal parts of a dimension. Throws ShapeError if there are none.
SymInt part_of(const Tensor& x, int64_t dim, const SymInt& parts);

}  // namespace taper::detail
