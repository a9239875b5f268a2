#pragma once

// The one primitive to which every Fourier transform comes down.

#include <vector>

#include "taper/core/tensor/tensor.h"

namespace taper::detail {

/// A half spectrum has `n / 2 + 1` of the `n` frequencies of the last transformed dimension.
enum class FourierKind : uint8_t { ComplexToComplex, RealToHalf, HalfToReal };

/// What divides the result, of the number of points. The order is ATen's.
enum class FourierScale : uint8_t { One, SquareRoot, Count };

struct FourierTransform {
  FourierKind kind = FourierKind::ComplexToComplex;
  /// Wrapped, and at least one.
  Dims dims;
  /// Whether the exponent is negative.
  bool is_forward = true;
  FourierScale scale = FourierScale::One;
  /// The result's size in the last of `dims`, for HalfToReal.
  SymInt length;
};

/// `x` is complex or real as the kind says, with at least one element in each of the dimensions.
Tensor fourier(const Tensor& x, const FourierTransform& transform);

/// A transform on the CPU's memory, with at least one element.
struct FourierJob {
  struct Array {
    void* data = nullptr;
    std::vector<size_t> sizes;
    /// In real or complex elements.
    std::vector<ptrdiff_t> strides;
  };

  FourierKind kind = FourierKind::ComplexToComplex;
  bool is_forward = true;
  bool is_double = false;
  double factor = 1;
  std::vector<size_t> axes;
  Array input;
  Array output;
};

/// The CPU's back end has the library, and installs it while Taper loads.
void install_fourier_routine(void (*routine)(const FourierJob&));

}  // namespace taper::detail
