#pragma once

// How often values occur.

#include <array>
#include <optional>

#include "taper/core/base/export.h"
#include "taper/ops/reduction/reduction.h"

TAPER_API_BEGIN

namespace taper {

/// Counts in `bins` equal parts of [min, max], in the dtype of `x`. If the two are equal, the range
/// is that of `x`. Elements outside it and NaNs do not count.
Tensor histc(const Tensor& x, int64_t bins = 100, double min = 0, double max = 0);

struct HistogramOptions {
  /// What each element counts as. It has the sizes of the input.
  Tensor weight;
  /// Scales the result so that its integral is one.
  bool density = false;
};

struct Histogram {
  Tensor hist;
  Tensor bin_edges;
};

/// Each bin includes its lower edge, and the last also its upper one. Neither has a gradient.
Histogram histogram(const Tensor& x, const Tensor& bin_edges, const HistogramOptions& options = {});
/// The same for equal bins over `range`, which defaults to that of `x`.
Histogram histogram(const Tensor& x, int64_t bins = 100,
                    std::optional<std::array<double, 2>> range = {},
                    const HistogramOptions& options = {});

/// The smallest of the most frequent values along `dim`, and where it last occurs.
ValuesAndIndices mode(const Tensor& x, int64_t dim = -1, KeepDim keepdim = KeepDim::No);

}  // namespace taper

TAPER_API_END
