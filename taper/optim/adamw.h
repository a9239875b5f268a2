#pragma once

#include <vector>

#include "taper/core/base/export.h"
#include "taper/optim/adam.h"

TAPER_API_BEGIN

namespace taper::optim {

/// As in AdamOptions.
struct AdamWOptions {
  double lr = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  /// Each step shrinks the parameter by `lr * weight_decay` of itself.
  double weight_decay = 1e-2;
  bool amsgrad = false;
};

/// Adam with decoupled weight decay.
class AdamW : public Adam {
 public:
  using Group = ParameterGroup<AdamWOptions>;

  explicit AdamW(const Tensors& parameters, const AdamWOptions& options = {});
  explicit AdamW(const std::vector<Group>& groups);
};

}  // namespace taper::optim

TAPER_API_END
