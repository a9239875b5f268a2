#include "taper/core/symbolic/scalar.h"

#include "taper/core/base/fail.h"
#include "taper/core/symbolic/node.h"

namespace taper {

Scalar Scalar::complex(double real, double imag) {
  Scalar number = real;
  number.dtype_ = DType::Complex128;
  number.imag_ = imag;
  return number;
}

Scalar Scalar::real() const { return {real_dtype(dtype_), repr_}; }

SymBool Scalar::to_bool() const {
  if (dtype_ == DType::Bool) return SymBool(repr_);
  if (imag_ != 0) return true;
  return dtype_ == DType::Int64 ? SymInt(repr_) != 0 : SymFloat(repr_) != 0.0;
}

SymInt Scalar::to_int() const {
  if (dtype_ == DType::Int64) return SymInt(repr_);
  // Integer expressions hold no conditions, so a symbolic one is read.
  if (dtype_ == DType::Bool) return SymBool(repr_).value() ? 1 : 0;
  detail::fail<DTypeError>("expected an integer, but got the {} {}",
                           is_complex(dtype_) ? "complex number" : "float", *this);
}

SymFloat Scalar::to_float() const {
  if (dtype_ == DType::Float64) return SymFloat(repr_);
  if (is_complex(dtype_)) detail::fail<DTypeError>("expected a real number, but got {}", *this);
  return SymFloat(detail::sym::make_node(detail::sym::Op::ToFloat, {*this}));
}

}  // namespace taper
