#pragma once

// How subclass gradients are flattened for a backward graph, which takes only plain tensors.

#include <memory>
#include <optional>
#include <vector>

#include "taper/compiler/trace/trace.h"
#include "taper/core/tensor/subclass.h"
#include "taper/runtime/type_formula.h"

namespace taper::detail {

/// The tangents of one backward pass, taken apart.
struct FlatTangents {
  Tensors leaves;
  /// For each wrapper that was expected, outer ones first: whether a plain tensor came instead.
  std::vector<bool> is_plain;
};

/// The structure of one gradient: a plain tensor, or a wrapper and the specs of its inner tensors.
/// Each plain tensor is dense, and is one input or output of a graph.
class TangentSpec {
 public:
  // These need a session of the trace.

  /// What to expect as the gradient of `output`. `plain_type` is for one that is no wrapper.
  static TangentSpec for_tangent_of(const Tensor& output, const TensorType& plain_type);

  /// The spec of `gradient`, whose plain tensors are appended to `values`.
  static TangentSpec flatten(Trace& trace, const Tensor& gradient, const TensorType& plain_type,
                             Tensors& values);

  /// A proxy for a tangent, whose plain tensors are appended to `values`. It takes the flags of
  /// FlatTangents from the front of `is_plain`; without any, it has the whole structure.
  Tensor make_tangent(Trace& trace, std::span<const bool>& is_plain, Tensors& values) const;

  // For each call.

  /// A wrapper needs this once, before the next two.
  void link(Evaluator& evaluator);

  /// Gives `tangent` this subclass and metadata, then does so for its inner tensors, and lays out
  /// the plain ones as they were traced. Throws AutogradError if it cannot.
  void coerce(const Tensor& tangent, std::span<const Word> slots, FlatTangents& flat) const;

  /// Puts a gradient together from the front of `leaves`. `ragged` is its ragged size, if known.
  Tensor assemble(std::span<Tensor>& leaves, std::span<const Word> slots,
                  const std::optional<SymInt>& ragged) const;

  bool is_wrapper() const { return subclass_ != nullptr; }
  const TensorType& type() const { return type_; }

 private:
  /// Without the specs of the inner tensors.
  TangentSpec(const Tensor& model, const TensorType& plain_type);

  Tensor with_expected_subclass(const Tensor& tangent) const;
  void check_inner(const Tensor& tangent, std::span<const Word> slots) const;

  std::shared_ptr<const WrapperSubclass> subclass_;
  TensorType type_;
  runtime::TypeFormula formula_;
  Dims order_;
  std::vector<TangentSpec> inner_;
  std::optional<size_t> ragged_source_;
  /// For a plain tangent: its value in every backward graph, so that they share their nodes.
  Tensor value_;
};

}  // namespace taper::detail
