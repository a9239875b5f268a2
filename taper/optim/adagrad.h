#pragma once

#include <vector>

#include "taper/core/base/export.h"
#include "taper/optim/optimizer.h"

TAPER_API_BEGIN

namespace taper::optim {

struct AdagradOptions {
  double lr = 1e-2;
  /// After `n` steps, the rate is `lr / (1 + n * lr_decay)`.
  double lr_decay = 0;
  /// Adds this multiple of the parameter to its gradient.
  double weight_decay = 0;
  double initial_accumulator_value = 0;
  double eps = 1e-10;
};

/// Steps along the gradient, divided by the root of the sum of all its squares so far.
class Adagrad : public Optimizer {
 public:
  using Group = ParameterGroup<AdagradOptions>;

  explicit Adagrad(const Tensors& parameters, const AdagradOptions& options = {});
  explicit Adagrad(const std::vector<Group>& groups);

 private:
  void update(const Entry& entry, const Tensor& grad) const override;

  std::vector<AdagradOptions> options_;
};

}  // namespace taper::optim

TAPER_API_END
