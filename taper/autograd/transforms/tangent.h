#pragma once

#include <memory>

#include "taper/core/tensor/operator.h"

namespace taper::detail {

/// The tangent of one tensor in forward mode. That of a view is computed from its base's whenever
/// it is read, and a write replaces the base's, so tangents themselves are never changed in place.
class Tangent {
 public:
  /// For a tensor of `type` that is no view. Undefined values are zeros.
  Tangent(TensorType type, Tensor values) : type_(std::move(type)), values_(std::move(values)) {}
  /// For the result of a view, whose first argument has the tangent `parent`.
  Tangent(TensorType type, std::shared_ptr<Tangent> parent, const Operator& view,
          Arguments arguments);

  /// Undefined for zeros.
  Tensor read() const;
  Tensor read_or_zeros() const;
  /// `values` has the tensor's sizes and dtype, or is undefined.
  void write(const Tensor& values);

 private:
  Tangent& root() const;
  ArgumentList view_of(const Tensor& parent) const;

  TensorType type_;
  Tensor values_;
  std::shared_ptr<Tangent> parent_;
  const Operator* view_ = nullptr;
  ArgumentList arguments_;
};

/// A call's tensors that have tangents.
struct Duals {
  Tensors primals;
  Tensors tangents;

  /// Undefined for any other tensor.
  Tensor tangent_of(const Tensor& primal) const;
};

/// The tangents of the `results` of a call, of which some may be undefined. They are derived from
/// the operator's traits and its gradient rule.
Results push_forward(const Operator& op, Arguments arguments, const Results& results,
                     const Duals& duals);

/// Maps the results' gradients to those of some inputs.
using LinearMap = std::function<Tensors(const Tensors&)>;

/// The transpose of `pull_back` at the inputs' `tangents`, which gives the tangents of `results`.
/// `known` are the other tensors that the map reads.
Tensors transpose_at(const LinearMap& pull_back, const Tensors& results, const Tensors& tangents,
                     const Tensors& known);

}  // namespace taper::detail
