#pragma once

#include <vector>

#include "taper/core/base/export.h"
#include "taper/optim/optimizer.h"

TAPER_API_BEGIN

namespace taper::optim {

struct RMSpropOptions {
  double lr = 1e-2;
  /// How much of the running mean square each step keeps.
  double alpha = 0.99;
  double eps = 1e-8;
  /// Adds this multiple of the parameter to its gradient.
  double weight_decay = 0;
  double momentum = 0;
  /// Divides by the gradient's standard deviation instead.
  bool centered = false;
};

/// Steps along the gradient, divided by its running root mean square.
class RMSprop : public Optimizer {
 public:
  using Group = ParameterGroup<RMSpropOptions>;

  explicit RMSprop(const Tensors& parameters, const RMSpropOptions& options = {});
  explicit RMSprop(const std::vector<Group>& groups);

 private:
  void update(const Entry& entry, const Tensor& grad) const override;

  std::vector<RMSpropOptions> options_;
};

}  // namespace taper::optim

TAPER_API_END
