#pragma once

#include "taper/ops/support.h"

namespace taper::detail {

/// The dimensions of a tensor that a reduction combines, and what follows from them.
class ReducedDims {
 public:
  /// An empty list stands for all dimensions.
  ReducedDims(const Tensor& x, const Dims& dims, KeepDim keepdim);

  Shape result_sizes() const;
  /// How many elements each result combines.
  SymInt count() const;
  /// Throws IndexError if that is none.
  void check_not_empty() const;

  /// A result, or its gradient, with the dimensions that make it broadcast against the input.
  Tensor restore(const Tensor& reduced) const;

  /// Opens the reduction's axes, and gives the input's element along them for the result's `at`.
  Index source_of(Lowering& loop, const Index& at) const;

  /// The result's element at `at`: all elements of `x` for it, as the result's dtype, combined.
  Expr reduce(Lowering& loop, const Index& at, const Tensor& x, loop::Reduction reduction) const;

 private:
  Shape sizes_;
  Dims dims_;  // Ascending.
  KeepDim keepdim_;
};

/// The reduction that stands for `reduction` on `dtype`: sums of bools are `or`, products `and`.
loop::Reduction reduction_on(DType dtype, loop::Reduction reduction);

/// `amax` for shifting exponents: it has no gradient, and over no elements it is minus infinity.
Tensor peak_of(const Tensor& x, const Dims& dims, KeepDim keepdim);

}  // namespace taper::detail
