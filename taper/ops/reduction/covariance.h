#pragma once

// Statistics of variables in rows, with an observation in each column. A vector is one variable.

#include "taper/core/base/export.h"
#include "taper/core/tensor/tensor.h"

TAPER_API_BEGIN

namespace taper {

struct CovOptions {
  /// What the count of observations is reduced by.
  int64_t correction = 1;
  /// How often each observation occurred, as integers.
  Tensor fweights;
  /// How much each one matters.
  Tensor aweights;
};

/// The matrix of covariances. That of one variable has no dimensions.
Tensor cov(const Tensor& x, const CovOptions& options = {});
/// The same for Pearson's correlation coefficients.
Tensor corrcoef(const Tensor& x);

}  // namespace taper

TAPER_API_END
