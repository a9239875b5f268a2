#pragma once

// Integer arithmetic that cannot overflow: wide integers, and ranges that saturate.

#include <algorithm>

#include "taper/core/symbolic/algebra.h"

namespace taper::detail::sym {

using Wide = __int128;

inline constexpr Range unbounded;

constexpr bool fits_int64(Wide value) { return value == static_cast<int64_t>(value); }

constexpr int64_t saturate(Wide value) {
  return static_cast<int64_t>(std::clamp<Wide>(value, unbounded.lower, unbounded.upper));
}

/// Requires that `a / b` is defined.
template <class T>
constexpr T floor_divide(T a, T b) {
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

/// Never negative.
Wide gcd(Wide a, Wide b);

constexpr Range point(Wide value) { return {saturate(value), saturate(value)}; }
constexpr bool is_point(Range range) { return range.lower == range.upper; }
constexpr bool is_empty(Range range) { return range.lower > range.upper; }
constexpr bool contains(Range outer, Range inner) {
  return outer.lower <= inner.lower && inner.upper <= outer.upper;
}
constexpr Range intersect(Range a, Range b) {
  return {std::max(a.lower, b.lower), std::min(a.upper, b.upper)};
}

Range operator+(Range a, Range b);
Range operator*(Range a, Range b);
// These hold wherever the divisor is not zero.
Range operator/(Range a, Range b);
Range operator%(Range a, Range b);

}  // namespace taper::detail::sym
