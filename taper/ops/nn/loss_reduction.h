#pragma once

#include <string_view>

#include "taper/ops/nn/loss.h"
#include "taper/ops/reduction/reduction.h"
#include "taper/ops/reduction/statistics.h"

namespace taper::detail {

/// For C++ functions. The operators broadcast for PyTorch's graphs, and so would compare [n, 1] and
/// [n] in all pairs.
void check_target_matches(std::string_view loss, const Tensor& x, const Tensor& target);

inline Tensor reduce_losses(const Tensor& losses, LossReduction reduction) {
  if (reduction == LossReduction::None) return losses;
  return reduction == LossReduction::Sum ? sum(losses) : mean(losses);
}

}  // namespace taper::detail
