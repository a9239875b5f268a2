#pragma once

#include "taper/core/base/export.h"

TAPER_API_BEGIN

namespace taper {

/// Whether operators on this thread record history.
bool is_grad_enabled();

/// Turns recording on or off, on this thread, until the end of the scope.
class GradMode {
 public:
  explicit GradMode(bool enabled);
  GradMode(const GradMode&) = delete;
  GradMode& operator=(const GradMode&) = delete;
  ~GradMode();

 private:
  bool previous_;
};

/// PyTorch's `no_grad`.
class NoGrad : GradMode {
 public:
  NoGrad() : GradMode(false) {}
};

}  // namespace taper

TAPER_API_END
