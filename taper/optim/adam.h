#pragma once

#include <string>
#include <vector>

#include "taper/core/base/export.h"
#include "taper/optim/optimizer.h"

TAPER_API_BEGIN

namespace taper::optim {

struct AdamOptions {
  double lr = 1e-3;
  /// How much of the running means of the gradient and of its square each step keeps.
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  /// Adds this multiple of the parameter to its gradient.
  double weight_decay = 0;
  /// Divides by the largest mean square so far, and not by the latest.
  bool amsgrad = false;
  /// Makes `weight_decay` shrink the parameter directly, as AdamW does.
  bool decoupled_weight_decay = false;
};

/// Steps along the running mean of the gradient, divided by its running root mean square.
class Adam : public Optimizer {
 public:
  using Group = ParameterGroup<AdamOptions>;

  explicit Adam(const Tensors& parameters, const AdamOptions& options = {});
  explicit Adam(const std::vector<Group>& groups);

 protected:
  Adam(std::string name, const std::vector<Group>& groups);

 private:
  void update(const Entry& entry, const Tensor& grad) const override;

  std::vector<AdamOptions> options_;
};

}  // namespace taper::optim

TAPER_API_END
