#pragma once

#include <optional>

#include "taper/core/base/dtype.h"
#include "taper/core/base/export.h"

TAPER_API_BEGIN

namespace taper {

/// Until the end of the scope, matmuls and convolutions on this thread run in `dtype`, and losses
/// in float32, by PyTorch's policy for the CPU. See docs/mixed-precision.md.
class Autocast {
 public:
  /// Takes BFloat16 or Float16, or nothing to turn autocast off.
  explicit Autocast(std::optional<DType> dtype = DType::BFloat16);
  Autocast(const Autocast&) = delete;
  Autocast& operator=(const Autocast&) = delete;
  ~Autocast();

 private:
  std::optional<DType> previous_;
};

/// Nothing while autocast is off.
std::optional<DType> autocast_dtype();

}  // namespace taper

TAPER_API_END
