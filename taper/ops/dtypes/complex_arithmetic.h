#pragma once

// Arithmetic on the parts of complex numbers. It is made of real operators, which give it
// gradients.

#include "taper/ops/dtypes/pairs.h"

namespace taper::detail {

/// The parts of a tensor or a number, converted to those of the complex `dtype`.
Parts parts_in(DType dtype, const Operand& x);

/// Of any `product` that is bilinear in real tensors. One factor may be real.
Parts bilinear_product(const Parts& a, const Parts& b,
                       const std::function<Tensor(const Tensor&, const Tensor&)>& product);
Parts product_of_parts(const Parts& a, const Parts& b);
Parts quotient_of_parts(const Parts& a, const Parts& b);

/// The absolute values, without overflow in between. Their gradient at zero is NaN.
Tensor length_of(const Parts& z);

/// In the order of the table in holomorphic.cpp.
enum class Holomorphic : uint8_t {
  Exp,
  Expm1,
  Log,
  Log1p,
  Sqrt,
  Sin,
  Cos,
  Tan,
  Sinh,
  Cosh,
  Tanh,
  Asin,
  Acos,
  Atan,
  Asinh,
  Acosh,
  Atanh,
  Sigmoid,
};

/// A function of a complex tensor, with the branch cuts of C.
Tensor holomorphic(const Tensor& z, Holomorphic function);

}  // namespace taper::detail
