#pragma once

#include "taper/core/base/export.h"
#include "taper/ops/nn/loss.h"

TAPER_API_BEGIN

namespace taper {

/// The hinge loss of each wanted class against each other one, over the number of classes. `x` is
/// [classes] or [batch, classes]. Each row of the int64 `target`, which has those sizes, lists the
/// wanted classes up to its first -1.
Tensor multilabel_margin_loss(const Tensor& x, const Tensor& target,
                              LossReduction reduction = LossReduction::Mean);

}  // namespace taper

TAPER_API_END
