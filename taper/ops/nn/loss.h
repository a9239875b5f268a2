#pragma once

#include "taper/core/base/export.h"
#include "taper/core/tensor/tensor.h"

TAPER_API_BEGIN

namespace taper {

/// How the losses of a batch are combined.
enum class LossReduction : uint8_t { None, Mean, Sum };

struct NllLossOptions {
  /// One factor per class. A mean then divides by the sum of the targets' factors.
  Tensor weight;
  /// Targets with this value add no loss, and do not count in a mean.
  int64_t ignore_index = -100;
  LossReduction reduction = LossReduction::Mean;
};

struct CrossEntropyOptions {
  // As in NllLossOptions.
  Tensor weight;
  int64_t ignore_index = -100;
  LossReduction reduction = LossReduction::Mean;
  /// The share of each target that is spread evenly over all classes.
  double label_smoothing = 0;
};

/// Minus the log probability of each target class. `log_probabilities` is [classes] or
/// [batch, classes, ...], and the int64 `target` has its other sizes.
Tensor nll_loss(const Tensor& log_probabilities, const Tensor& target,
                const NllLossOptions& options = {});

/// `nll_loss` of the `log_softmax` over the classes. The target may also hold probabilities, with
/// the sizes of `logits`.
Tensor cross_entropy(const Tensor& logits, const Tensor& target,
                     const CrossEntropyOptions& options = {});

/// The squared differences. The target has the sizes of `x`, or no dimensions.
Tensor mse_loss(const Tensor& x, const Tensor& target,
                LossReduction reduction = LossReduction::Mean);

}  // namespace taper

TAPER_API_END
