#pragma once

#include <cstdint>

#include "taper/core/base/export.h"
#include "taper/optim/optimizer.h"

TAPER_API_BEGIN

namespace taper::optim {

enum class PlateauMode : bool { Min, Max };
enum class ThresholdMode : bool { Relative, Absolute };

struct ReduceLROnPlateauOptions {
  /// Whether lower or higher metrics are better.
  PlateauMode mode = PlateauMode::Min;
  double factor = 0.1;
  /// How many steps in a row may bring no improvement.
  int64_t patience = 10;
  /// By how much an improvement beats the best metric so far.
  double threshold = 1e-4;
  ThresholdMode threshold_mode = ThresholdMode::Relative;
  /// How many steps after a reduction do not count.
  int64_t cooldown = 0;
  double min_lr = 0;
  /// A reduction by no more than this is left out.
  double eps = 1e-8;
};

/// Multiplies an optimizer's learning rates by a factor when a metric has stopped improving. Its
/// state is in tensors and it reads no value, so it may be part of a compiled function.
class ReduceLROnPlateau {
 public:
  /// The optimizer must outlive this.
  explicit ReduceLROnPlateau(const Optimizer& optimizer,
                             const ReduceLROnPlateauOptions& options = {});
  explicit ReduceLROnPlateau(const Optimizer&& optimizer,
                             const ReduceLROnPlateauOptions& options = {}) = delete;

  /// `metric` has one element.
  void step(const Tensor& metric) const;
  /// Throws TraceError inside `compile`, where the number would be compiled in.
  void step(double metric) const;

  /// "best", "num_bad_epochs" and "cooldown_counter". The tensors share the scheduler's memory.
  StateDict state_dict() const;
  /// Copies the values in. Unless all names and sizes agree, it throws and changes nothing.
  void load_state_dict(const StateDict& state) const;

 private:
  const Optimizer* optimizer_;
  ReduceLROnPlateauOptions options_;
  Tensor best_;
  Tensor bad_steps_;
  Tensor cooldown_;
  detail::Watchable watchable_;
};

}  // namespace taper::optim

TAPER_API_END
