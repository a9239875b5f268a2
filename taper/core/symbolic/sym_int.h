#pragma once

#include <concepts>
#include <cstdint>
#include <iosfwd>
#include <string>
#include <utility>

#include "taper/core/base/export.h"

TAPER_API_BEGIN

namespace taper {
namespace detail {

struct SymNode;

/// The representation that SymInt, SymBool and SymFloat share: 64 constant bits, or a counted
/// reference to an immutable expression. A constant costs no allocation.
class SymValue {
 public:
  SymValue() = default;
  explicit SymValue(int64_t bits) : bits_(bits) {}
  explicit SymValue(const SymNode* node) : node_(node) { retain(node); }
  SymValue(const SymValue& other) : bits_(other.bits_), node_(other.node_) {
    if (node_ != nullptr) retain(node_);
  }
  SymValue(SymValue&& other) noexcept
      : bits_(other.bits_), node_(std::exchange(other.node_, nullptr)) {}
  SymValue& operator=(SymValue other) noexcept {
    bits_ = other.bits_;
    std::swap(node_, other.node_);
    return *this;
  }
  ~SymValue() {
    if (node_ != nullptr) release(node_);
  }

  int64_t bits() const { return bits_; }
  const SymNode* node() const { return node_; }

 private:
  static void retain(const SymNode* node) noexcept;
  static void release(const SymNode* node) noexcept;

  int64_t bits_ = 0;
  const SymNode* node_ = nullptr;
};

}  // namespace detail

/// A condition on sizes or scalars: a plain bool in eager mode, an expression while tracing.
class SymBool {
 public:
  SymBool() = default;
  template <std::same_as<bool> T>
  SymBool(T value) : repr_(int64_t{value}) {}
  explicit SymBool(detail::SymValue repr) : repr_(std::move(repr)) {}

  bool is_constant() const { return repr_.node() == nullptr; }

  /// The truth value. While tracing, the compiled program is then valid only where it is the same.
  bool value() const { return is_constant() ? repr_.bits() != 0 : guard(); }
  explicit operator bool() const { return value(); }

  const detail::SymValue& repr() const { return repr_; }

 private:
  bool guard() const;

  detail::SymValue repr_;
};

// These keep a condition symbolic, where && and || read each side.
SymBool operator&(const SymBool& a, const SymBool& b);
SymBool operator|(const SymBool& a, const SymBool& b);
SymBool operator~(const SymBool& a);

/// A size, stride or index: a plain integer in eager mode, an expression while tracing.
class SymInt {
 public:
  SymInt() = default;
  template <std::integral T>
    requires(!std::same_as<T, bool>)
  SymInt(T value) : repr_(static_cast<int64_t>(value)) {}
  explicit SymInt(detail::SymValue repr) : repr_(std::move(repr)) {}

  bool is_constant() const { return repr_.node() == nullptr; }

  /// The integer. While tracing, the compiled program is then valid only for this value.
  int64_t value() const { return is_constant() ? repr_.bits() : guard(); }

  const detail::SymValue& repr() const { return repr_; }

 private:
  int64_t guard() const;

  detail::SymValue repr_;
};

// Constants that overflow int64 throw ValueError.
SymInt operator+(const SymInt& a, const SymInt& b);
SymInt operator-(const SymInt& a, const SymInt& b);
SymInt operator*(const SymInt& a, const SymInt& b);
SymInt operator-(const SymInt& a);
/// Rounds toward negative infinity, as Python's `//`. A zero divisor throws ValueError.
SymInt operator/(const SymInt& a, const SymInt& b);
/// Takes the divisor's sign, as Python's `%`.
SymInt operator%(const SymInt& a, const SymInt& b);
SymInt min(const SymInt& a, const SymInt& b);
SymInt max(const SymInt& a, const SymInt& b);

inline SymInt& operator+=(SymInt& a, const SymInt& b) { return a = a + b; }
inline SymInt& operator-=(SymInt& a, const SymInt& b) { return a = a - b; }
inline SymInt& operator*=(SymInt& a, const SymInt& b) { return a = a * b; }

SymBool operator==(const SymInt& a, const SymInt& b);
SymBool operator!=(const SymInt& a, const SymInt& b);
SymBool operator<(const SymInt& a, const SymInt& b);
SymBool operator<=(const SymInt& a, const SymInt& b);
SymBool operator>(const SymInt& a, const SymInt& b);
SymBool operator>=(const SymInt& a, const SymInt& b);

std::string to_string(const SymInt& value);
std::string to_string(const SymBool& value);
std::ostream& operator<<(std::ostream& out, const SymInt& value);
std::ostream& operator<<(std::ostream& out, const SymBool& value);

}  // namespace taper

TAPER_API_END
