#pragma once

#include <optional>
#include <string_view>

#include "taper/core/base/export.h"
#include "taper/core/tensor/tensor.h"

TAPER_API_BEGIN

namespace taper {

/// The last dimension of `lengths` or `offsets` runs over the segments, and is the one of the data
/// that they cut. Any dimensions before it are a batch.
struct SegmentOptions {
  /// Integers that add up to the size of that dimension.
  Tensor lengths;
  /// In place of `lengths`: where each segment starts, and then where the last one ends.
  Tensor offsets;
  /// The value that each reduction starts from. It does not count in the length of a mean.
  std::optional<Scalar> initial;
};

/// Combines each run of slices by `reduce`: "sum", "prod", "mean", "max" or "min".
Tensor segment_reduce(const Tensor& data, std::string_view reduce, const SegmentOptions& options);

}  // namespace taper

TAPER_API_END
