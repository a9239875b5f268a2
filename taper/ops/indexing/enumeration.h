#pragma once

// Lists of positions whose length does not depend on data.

#include "taper/core/base/export.h"
#include "taper/core/tensor/tensor.h"

TAPER_API_BEGIN

namespace taper {

/// The first `size` rows of `nonzero(x)`, followed by rows of `fill_value` if it has fewer.
Tensor nonzero_static(const Tensor& x, const SymInt& size, int64_t fill_value = -1);

/// A row for each choice of `r` elements of the vector `x`, in lexicographic order of positions.
Tensor combinations(const Tensor& x, int64_t r = 2, bool with_replacement = false);

}  // namespace taper

TAPER_API_END
