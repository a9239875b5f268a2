#pragma once

// What the normalizations to zero mean and unit variance share.

#include <span>
#include <string_view>

#include "taper/ops/support.h"

namespace taper::detail {

/// Normalizes each row, the elements that differ only along `dims`. Without centering, it is RMS
/// normalization. The gradient saves only the input and the weight, and computes the statistics
/// again; a compiler merges them with the forward's.
struct RowNorm {
  Dims dims;
  double eps = 0;
  bool centers = false;

  /// In the type of the arithmetic. The statistics keep `dims`, with size 1.
  struct Rows {
    Tensor mean;  // Undefined without centering.
    Tensor variance;
    Tensor scale;
    Tensor normalized;
  };

  Rows normalize(const Tensor& x) const;

  // The weight and the bias broadcast to `x`, and may be undefined.

  /// The result is row-major.
  Tensor forward(const Tensor& x, const Tensor& weight, const Tensor& bias) const;
  void record(Tape& tape, const Tensor& x, const Tensor& weight, const Tensor& bias) const;
};

/// `x * weight + bias`, without whichever is undefined.
Tensor affine(const Tensor& x, const Tensor& weight, const Tensor& bias);

/// Throws unless `parameter` has the dtype of `x`, or is float32 while `x` has 16 bits.
void check_parameter_dtype(const Tensor& parameter, std::string_view role, const Tensor& x);

// For Core ATen's `native_` forms, which also give their statistics. Each computes them again
// beside the plain operator, and a compiler merges the two.

/// `y`, then the mean and the inverse deviation of `x` over `dims`. As in PyTorch, only those of a
/// group normalization have a gradient: the other callers detach `x`.
Tensors with_statistics(const Tensor& y, const Tensor& x, const Dims& dims, double eps,
                        const Tensor& weight, const Shape& sizes);

/// The gradients of the input, weight and bias that `wanted` asks for. The statistics and the
/// weight broadcast against `x`; the rows run along `dims`, and the parameters along all but
/// `rest`.
Tensors norm_gradients(const Tensor& grad, const Tensor& x, const Tensor& row_mean,
                       const Tensor& scale, const Tensor& weight, const Dims& dims,
                       const Dims& rest, const Dims& wanted);

}  // namespace taper::detail
