#pragma once

// Bessel, zeta and incomplete gamma functions, and orthogonal polynomials. Operands broadcast, and
// integers give float32. As in PyTorch, a result has no gradient unless its comment names one.

#include "taper/core/base/export.h"
#include "taper/core/tensor/tensor.h"

TAPER_API_BEGIN

namespace taper {

// The regularized incomplete gamma functions, lower and upper. They have a gradient in `x`.
Tensor igamma(const Tensor& a, const Tensor& x);
Tensor igammac(const Tensor& a, const Tensor& x);

namespace special {

// Other names of those two.
Tensor gammainc(const Tensor& a, const Tensor& x);
Tensor gammaincc(const Tensor& a, const Tensor& x);

/// Hurwitz's zeta function, the sum of `(q + k)^-s` from k = 0 on. It has a gradient in `q`.
Tensor zeta(const Operand& s, const Operand& q);

Tensor airy_ai(const Tensor& x);
Tensor bessel_j0(const Tensor& x);
Tensor bessel_j1(const Tensor& x);
Tensor bessel_y0(const Tensor& x);
Tensor bessel_y1(const Tensor& x);
Tensor modified_bessel_k0(const Tensor& x);
Tensor modified_bessel_k1(const Tensor& x);
// The last two times `exp(x)`.
Tensor scaled_modified_bessel_k0(const Tensor& x);
Tensor scaled_modified_bessel_k1(const Tensor& x);
/// `sin(x) / x`.
Tensor spherical_bessel_j0(const Tensor& x);

// The degree `n` loses its fraction, and a negative one gives zero. Above 2^20 it throws
// ValueError.
Tensor chebyshev_polynomial_t(const Operand& x, const Operand& n);
Tensor chebyshev_polynomial_u(const Operand& x, const Operand& n);
Tensor chebyshev_polynomial_v(const Operand& x, const Operand& n);
Tensor chebyshev_polynomial_w(const Operand& x, const Operand& n);
Tensor shifted_chebyshev_polynomial_t(const Operand& x, const Operand& n);
Tensor shifted_chebyshev_polynomial_u(const Operand& x, const Operand& n);
Tensor shifted_chebyshev_polynomial_v(const Operand& x, const Operand& n);
Tensor shifted_chebyshev_polynomial_w(const Operand& x, const Operand& n);
Tensor hermite_polynomial_h(const Operand& x, const Operand& n);
Tensor hermite_polynomial_he(const Operand& x, const Operand& n);
Tensor laguerre_polynomial_l(const Operand& x, const Operand& n);
Tensor legendre_polynomial_p(const Operand& x, const Operand& n);

}  // namespace special

}  // namespace taper

TAPER_API_END
