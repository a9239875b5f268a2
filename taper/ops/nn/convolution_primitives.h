#pragma once

// The three operators to which every convolution comes down.
//
// A convolution ties an input [batch, channels, ...], a weight [filters, channels / groups,
// kernel...] and an output [batch, filters, places...]. Each operator gives one of them from the
// other two, and is linear in both, so the gradients of each are the other two operators.

#include "taper/ops/nn/spatial.h"

namespace taper::detail {

enum class ConvolutionPart : uint8_t { Input, Weight, Output };

struct ConvolutionSpec {
  Sliding sliding;
  int64_t groups = 1;
  /// Of whichever part is computed.
  MemoryFormat format = MemoryFormat::Contiguous;

  // The caller has checked that the operands have one dtype, and agree with the result's `sizes`.

  Tensor output(const Tensor& input, const Tensor& weight, const Shape& sizes) const;
  Tensor input(const Tensor& output, const Tensor& weight, const Shape& sizes) const;
  Tensor weight(const Tensor& input, const Tensor& output, const Shape& sizes) const;

  /// The settings of a call to one of the operators.
  static ConvolutionSpec of(Arguments arguments);
};

/// For back ends. Its first two arguments are the tensors, in the order of the method above.
template <ConvolutionPart part>
const Operator& convolution_operator();

}  // namespace taper::detail
