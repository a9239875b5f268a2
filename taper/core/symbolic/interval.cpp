#include "taper/core/symbolic/interval.h"

#include <utility>

namespace taper::detail::sym {
namespace {

// A missing upper bound becomes 2^63, so that it stays missing when multiplied by -1.
Wide wide_upper(Range range) { return Wide{range.upper} + (range.upper == unbounded.upper); }

Range divide_by_positive(Range a, Range b) {
  const int64_t least = std::max<int64_t>(b.lower, 1);
  const int64_t greatest = std::max(b.upper, least);
  Range result;
  if (a.lower != unbounded.lower) {
    result.lower = std::min(floor_divide(a.lower, least), floor_divide(a.lower, greatest));
  }
  if (a.upper != unbounded.upper) {
    result.upper = std::max(floor_divide(a.upper, least), floor_divide(a.upper, greatest));
  }
  return result;
}

}  // namespace

Wide gcd(Wide a, Wide b) {
  while (b != 0) a = std::exchange(b, a % b);
  return a < 0 ? -a : a;
}

Range operator+(Range a, Range b) {
  Range result;
  if (a.lower != unbounded.lower && b.lower != unbounded.lower) {
    result.lower = saturate(Wide{a.lower} + b.lower);
  }
  if (a.upper != unbounded.upper && b.upper != unbounded.upper) {
    result.upper = saturate(Wide{a.upper} + b.upper);
  }
  return result;
}

Range operator*(Range a, Range b) {
  const auto [least, greatest] =
      std::minmax({Wide{a.lower} * b.lower, a.lower * wide_upper(b), wide_upper(a) * b.lower,
                   wide_upper(a) * wide_upper(b)});
  return {saturate(least), saturate(greatest)};
}

Range operator/(Range a, Range b) {
  if (b.lower >= 0) return divide_by_positive(a, b);
  const Range by_negative = divide_by_positive(a * point(-1), b * point(-1));
  if (b.upper <= 0) return by_negative;
  const Range by_positive = divide_by_positive(a, b);
  return {std::min(by_negative.lower, by_positive.lower),
          std::max(by_negative.upper, by_positive.upper)};
}

Range operator%(Range a, Range b) {
  Range result = {std::min<int64_t>((b + point(1)).lower, 0),
                  std::max<int64_t>((b + point(-1)).upper, 0)};
  if (a.lower >= 0 && b.lower >= 0) result.upper = std::min(result.upper, a.upper);
  return result;
}

}  // namespace taper::detail::sym
