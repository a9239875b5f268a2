#pragma once

#include <cstdint>

#include "taper/core/base/export.h"

TAPER_API_BEGIN

namespace taper {

// Storage for the 16-bit floats. Arithmetic goes through float; narrowing rounds to nearest even.

/// IEEE 754 binary16.
struct Float16 {
  Float16() = default;
  explicit Float16(float value);
  operator float() const;

  uint16_t bits = 0;
};

/// The upper half of a float32.
struct BFloat16 {
  BFloat16() = default;
  explicit BFloat16(float value);
  operator float() const;

  uint16_t bits = 0;
};

}  // namespace taper

TAPER_API_END
