#pragma once

#include "taper/ops/nn/loss.h"
#include "taper/ops/reduction/reduction.h"
#include "taper/ops/reduction/statistics.h"

namespace taper::detail {

inline Tensor reduce_losses(const Tensor& losses, LossReduction reduction) {
  if (reduction == LossReduction::None) return losses;
  return reduction == LossReduction::Sum ? sum(losses) : mean(losses);
}

}  // namespace taper::detail
