#include "taper/core/symbolic/scalar.h"

#include "taper/core/base/fail.h"
#include "taper/core/symbolic/node.h"

namespace taper {

SymBool Scalar::to_bool() const {
  if (dtype_ == DType::Bool) return SymBool(repr_);
  return dtype_ == DType::Int64 ? SymInt(repr_) != 0 : SymFloat(repr_) != 0.0;
}

SymInt Scalar::to_int() const {
  if (dtype_ == DType::Int64) return SymInt(repr_);
  // Integer expressions hold no conditions, so a symbolic one is read.
  if (dtype_ == DType::Bool) return SymBool(repr_).value() ? 1 : 0;
  detail::fail<DTypeError>("expected an integer, but got the float {}", *this);
}

SymFloat Scalar::to_float() const {
  if (dtype_ == DType::Float64) return SymFloat(repr_);
  return SymFloat(detail::sym::make_node(detail::sym::Op::ToFloat, {*this}));
}

}  // namespace taper
