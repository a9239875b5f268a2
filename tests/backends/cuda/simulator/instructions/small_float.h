// The 16-bit floating-point types. Each of their values is exact as a float.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

namespace simulator {

template <int ExponentBits>
struct SmallFloat {
  static constexpr int fraction_bits = 15 - ExponentBits;
  static constexpr int bias = (1 << (ExponentBits - 1)) - 1;
  static constexpr uint32_t sign = 0x8000;
  static constexpr uint32_t infinity = ((1 << ExponentBits) - 1) << fraction_bits;
  static constexpr uint32_t nan = 0x7fff;

  /// Ignores the upper half of `bits`.
  static float widen(uint32_t bits) {
    uint32_t magnitude = (bits & 0x7fff) << (23 - fraction_bits);
    if constexpr (bias != 127) {
      // The product corrects the exponent's bias, and normalizes a subnormal number.
      float scaled = std::bit_cast<float>(magnitude) * std::bit_cast<float>((254 - bias) << 23);
      magnitude =
          (bits & infinity) == infinity ? magnitude | 0x7f800000 : std::bit_cast<uint32_t>(scaled);
    }
    return std::bit_cast<float>(magnitude | (bits & sign) << 16);
  }

  /// Rounds in the host's current mode.
  static uint32_t narrow(double value) {
    if (std::isnan(value)) return nan;
    uint32_t sign_bit = std::signbit(value) ? sign : 0;
    if (std::isinf(value)) return sign_bit | infinity;
    // Whether a value past the largest becomes infinite depends on the mode, as this one's fate
    // does.
    double limit = power_of_two(bias + 1) * (1 - 0x1p-20);
    value = std::clamp(value, -limit, limit);
    int exponent = static_cast<int>(std::bit_cast<uint64_t>(value) >> 52 & 0x7ff) - 1023;
    exponent = std::max(exponent, 1 - bias);
    double units = std::abs(std::nearbyint(value * power_of_two(fraction_bits - exponent)));
    return sign_bit | (((exponent + bias - 1) << fraction_bits) + static_cast<uint32_t>(units));
  }

  static uint32_t flush(uint32_t bits) { return (bits & infinity) == 0 ? bits & sign : bits; }

 private:
  static double power_of_two(int exponent) {
    return std::bit_cast<double>(static_cast<uint64_t>(exponent + 1023) << 52);
  }
};

using Half = SmallFloat<5>;
using BrainFloat = SmallFloat<8>;

}  // namespace simulator
