#pragma once

// Making complex tensors and taking them apart. Arithmetic on them has the usual names.

#include "taper/core/base/export.h"
#include "taper/core/tensor/tensor.h"

TAPER_API_BEGIN

namespace taper {

// The two tensors broadcast, and are both float32 or both float64.
Tensor complex(const Tensor& real, const Tensor& imag);
Tensor polar(const Tensor& abs, const Tensor& angle);

/// A view with each number's two parts in a further dimension. It refuses a conjugate view.
Tensor view_as_real(const Tensor& z);
/// The reverse. The last dimension must have size 2 and stride 1, and other strides must be even.
Tensor view_as_complex(const Tensor& pairs);

/// A view of the real parts, or a real tensor itself.
Tensor real(const Tensor& z);
/// A view of the imaginary parts of a complex tensor.
Tensor imag(const Tensor& z);
/// In radians, from -pi to pi.
Tensor angle(const Tensor& z);
/// Where the imaginary part is zero.
Tensor isreal(const Tensor& z);

/// A view that reads and writes the conjugates, or a real tensor itself.
Tensor conj(const Tensor& z);
/// The conjugates in memory of their own, or a real tensor itself.
Tensor conj_physical(const Tensor& z);
/// Whether `z` is a conjugate view, whose memory holds the conjugates of its values.
bool is_conj(const Tensor& z);
/// Whether `x` is the `imag` of such a view, whose memory holds its values negated.
bool is_neg(const Tensor& x);
// A copy of that kind of view, or else the tensor itself.
Tensor resolve_conj(const Tensor& z);
Tensor resolve_neg(const Tensor& x);

}  // namespace taper

TAPER_API_END
