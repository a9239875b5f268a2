#include "taper/core/base/narrow_float.h"

#include <bit>
#include <cmath>

namespace taper {

Float16::Float16(float value) : bits(std::bit_cast<uint16_t>(static_cast<_Float16>(value))) {}

Float16::operator float() const { return static_cast<float>(std::bit_cast<_Float16>(bits)); }

BFloat16::BFloat16(float value) {
  constexpr uint16_t quiet_nan = 0x7fc0;
  const auto wide = std::bit_cast<uint32_t>(value);
  const uint32_t ties_to_even = 0x7fff + ((wide >> 16) & 1);
  bits = std::isnan(value) ? quiet_nan : static_cast<uint16_t>((wide + ties_to_even) >> 16);
}

BFloat16::operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }

}  // namespace taper
