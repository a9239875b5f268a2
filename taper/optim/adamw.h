#pragma once

#include <vector>

#include "taper/core/base/export.h"
#include "taper/optim/optimizer.h"

TAPER_API_BEGIN

namespace taper::optim {

struct AdamWOptions {
  double lr = 1e-3;
  /// How much of the running means of the gradient and of its square each step keeps.
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  /// Each step shrinks the parameter by `lr * weight_decay` of itself. Zero gives plain Adam.
  double weight_decay = 1e-2;
};

/// Adam with decoupled weight decay.
class AdamW : public Optimizer {
 public:
  using Group = ParameterGroup<AdamWOptions>;

  explicit AdamW(const Tensors& parameters, const AdamWOptions& options = {});
  explicit AdamW(const std::vector<Group>& groups);

 private:
  void update(const Entry& entry, const Tensor& grad) const override;

  std::vector<AdamWOptions> options_;
};

}  // namespace taper::optim

TAPER_API_END
