#pragma once

#include <concepts>
#include <string>

#include "taper/core/base/dtype.h"
#include "taper/core/base/export.h"
#include "taper/core/symbolic/sym_float.h"
#include "taper/core/symbolic/sym_int.h"

TAPER_API_BEGIN

namespace taper {

/// A number passed to an operator: a bool, an integer or a float, each possibly symbolic, or a
/// complex constant.
class Scalar {
 public:
  Scalar() = default;
  Scalar(const SymBool& value) : dtype_(DType::Bool), repr_(value.repr()) {}
  Scalar(const SymInt& value) : repr_(value.repr()) {}
  Scalar(const SymFloat& value) : dtype_(DType::Float64), repr_(value.repr()) {}
  template <std::same_as<bool> T>
  Scalar(T value) : Scalar(SymBool(value)) {}
  template <std::integral T>
    requires(!std::same_as<T, bool>)
  Scalar(T value) : Scalar(SymInt(value)) {}
  template <std::floating_point T>
  Scalar(T value) : Scalar(SymFloat(value)) {}
  template <ComplexNumber T>
  Scalar(const T& value) : Scalar(complex(value.real(), value.imag())) {}
  /// `dtype` is Bool, Int64 or Float64.
  Scalar(DType dtype, detail::SymValue repr) : dtype_(dtype), repr_(std::move(repr)) {}

  static Scalar complex(double real, double imag);

  /// Bool, Int64, Float64 or Complex128.
  DType dtype() const { return dtype_; }
  bool is_constant() const { return repr_.node() == nullptr; }

  /// Whether the number is nonzero.
  SymBool to_bool() const;
  /// Throws DTypeError for a float. A symbolic bool is read, as by `value()`.
  SymInt to_int() const;
  /// Throws DTypeError for a complex number.
  SymFloat to_float() const;

  /// The number itself, unless it is complex.
  Scalar real() const;
  double imag() const { return imag_; }

  const detail::SymValue& repr() const { return repr_; }

 private:
  DType dtype_ = DType::Int64;
  detail::SymValue repr_;
  double imag_ = 0;
};

std::string to_string(const Scalar& value);

}  // namespace taper

TAPER_API_END
