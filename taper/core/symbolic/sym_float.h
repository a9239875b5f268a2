#pragma once

#include <bit>
#include <concepts>
#include <string>

#include "taper/core/base/export.h"
#include "taper/core/symbolic/sym_int.h"

TAPER_API_BEGIN

namespace taper {

/// A double that a compiled program may compute anew on each call. Its arithmetic is IEEE's and is
/// never rearranged.
class SymFloat {
 public:
  SymFloat() = default;
  template <std::floating_point T>
  SymFloat(T value) : repr_(std::bit_cast<int64_t>(static_cast<double>(value))) {}
  explicit SymFloat(const SymInt& value);
  explicit SymFloat(detail::SymValue repr) : repr_(std::move(repr)) {}

  bool is_constant() const { return repr_.node() == nullptr; }

  /// The number. While tracing, the compiled program is then valid only for this value.
  double value() const { return is_constant() ? std::bit_cast<double>(repr_.bits()) : guard(); }

  const detail::SymValue& repr() const { return repr_; }

 private:
  double guard() const;

  detail::SymValue repr_;
};

SymFloat operator+(const SymFloat& a, const SymFloat& b);
SymFloat operator-(const SymFloat& a, const SymFloat& b);
SymFloat operator*(const SymFloat& a, const SymFloat& b);
SymFloat operator/(const SymFloat& a, const SymFloat& b);
SymFloat operator-(const SymFloat& a);
SymFloat sqrt(const SymFloat& a);

SymBool operator==(const SymFloat& a, const SymFloat& b);
SymBool operator!=(const SymFloat& a, const SymFloat& b);
SymBool operator<(const SymFloat& a, const SymFloat& b);
SymBool operator<=(const SymFloat& a, const SymFloat& b);
SymBool operator>(const SymFloat& a, const SymFloat& b);
SymBool operator>=(const SymFloat& a, const SymFloat& b);

std::string to_string(const SymFloat& value);

}  // namespace taper

TAPER_API_END
