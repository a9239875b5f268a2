#pragma once

#include "taper/core/tensor/subclass.h"

namespace taper::detail {

/// Its inner tensors are the values, which lack the batch dimension, and the offsets.
const std::shared_ptr<const WrapperSubclass>& jagged_subclass();

/// Where the rows of a jagged tensor lie.
class JaggedRows {
 public:
  /// Those of `x`. Throws ValueError unless it is jagged.
  explicit JaggedRows(const Tensor& x);
  JaggedRows(Tensor offsets, SymInt total);

  const Tensor& offsets() const { return offsets_; }
  SymInt count() const { return offsets_.size(0) - 1; }
  /// The ragged dimension of the jagged tensor, and that of its values.
  int64_t dim() const { return dim_; }
  int64_t values_dim() const { return dim_ - 1; }

  Tensor lengths() const;
  /// For each position along the values: the row that it is in.
  Tensor row_numbers() const;

  /// The sizes of the values of a jagged tensor with `sizes`, whose ragged size may be anywhere.
  Shape values_sizes(const Shape& sizes) const;

  // Gradients pass through these.

  /// The jagged tensor of `values`.
  Tensor join(const Tensor& values) const;
  /// The same, for values that are known to be laid out as `type` says.
  Tensor join(const Tensor& values, const OuterType& type) const;

  Tensor pad(const Tensor& values, const Scalar& padding,
             const std::optional<SymInt>& length = {}) const;
  Tensor unpad(const Tensor& padded) const;

 private:
  Tensor offsets_;
  SymInt total_;
  int64_t dim_ = 1;
};

}  // namespace taper::detail
