#pragma once

#include <functional>

#include "taper/core/base/export.h"
#include "taper/optim/optimizer.h"

TAPER_API_BEGIN

namespace taper::optim {

struct GradScalerOptions {
  double init_scale = 65536;
  /// The scale is multiplied by this after `growth_interval` steps in a row without overflow.
  double growth_factor = 2;
  /// And by this after a step with one.
  double backoff_factor = 0.5;
  int64_t growth_interval = 2000;
};

/// Keeps small float16 gradients from rounding to zero, by scaling the loss:
///
///     scaler.scale(loss).backward();
///     scaler.step(optimizer);
///     scaler.update();
///
/// Its state is in tensors and it reads no value, so all of that may be part of one compiled
/// function or lazy step.
class GradScaler {
 public:
  explicit GradScaler(const GradScalerOptions& options = {}, Device device = default_device());

  Tensor scale(const Tensor& loss) const;
  /// Divides the optimizer's gradients by the scale, calls `after_unscaling` (to clip them, say),
  /// and then steps unless one of them was infinite or NaN.
  void step(const Optimizer& optimizer, const std::function<void()>& after_unscaling = {}) const;
  /// Adjusts the scale, after the steps of all optimizers.
  void update() const;

  /// As float32 without dimensions.
  const Tensor& current_scale() const { return scale_; }

  /// "scale" and "growth_tracker". The tensors share the scaler's memory.
  StateDict state_dict() const;
  /// Copies the values in. Unless all names and sizes agree, it throws and changes nothing.
  void load_state_dict(const StateDict& state) const;

 private:
  GradScalerOptions options_;
  Tensor scale_;
  Tensor growth_tracker_;
  /// Since the last update.
  Tensor found_inf_;
  detail::Watchable watchable_;
};

}  // namespace taper::optim

TAPER_API_END
