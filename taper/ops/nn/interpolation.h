#pragma once

// The filters with which images are sampled between their pixels.

#include <vector>

#include "taper/ops/pointwise/infix.h"
#include "taper/ops/pointwise/unary.h"
#include "taper/ops/view/views.h"

namespace taper::detail::interpolation {

enum class Filter : uint8_t { Linear, Nearest, Cubic, NearestExact, SmoothLinear, SmoothCubic };

/// A whole-numbered coordinate that contributes to a sample. A lone tap has no weight.
struct Tap {
  Tensor coordinate;
  Tensor weight;
};

// The two pieces of the cubic convolution kernel with the parameter `a`.
inline Tensor cubic_within_one(const Tensor& x, double a) {
  return (((x * (a + 2)) - (a + 3)) * x * x) + 1;
}
inline Tensor cubic_beyond_one(const Tensor& x, double a) {
  return ((((x - 5) * x) + 8) * x - 4) * a;
}

inline std::vector<Tap> taps_around(const Tensor& coordinate, Filter filter) {
  const Tensor below = floor(detach(coordinate));
  const Tensor t = coordinate - below;
  if (filter == Filter::Linear) return {{below, 1 - t}, {below + 1, t}};
  constexpr double a = -0.75;
  return {{below - 1, cubic_beyond_one(t + 1, a)},
          {below, cubic_within_one(t, a)},
          {below + 1, cubic_within_one(1 - t, a)},
          {below + 2, cubic_beyond_one(2 - t, a)}};
}

}  // namespace taper::detail::interpolation
