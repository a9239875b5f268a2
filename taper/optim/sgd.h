#pragma once

#include <vector>

#include "taper/core/base/export.h"
#include "taper/optim/optimizer.h"

TAPER_API_BEGIN

namespace taper::optim {

struct SGDOptions {
  double lr = 1e-3;
  double momentum = 0;
  /// The share of each gradient, after the first, that is kept out of the momentum.
  double dampening = 0;
  /// Adds this multiple of the parameter to its gradient.
  double weight_decay = 0;
  /// Needs momentum, and excludes dampening.
  bool nesterov = false;
};

/// Stochastic gradient descent, with PyTorch's form of momentum.
class SGD : public Optimizer {
 public:
  using Group = ParameterGroup<SGDOptions>;

  explicit SGD(const Tensors& parameters, const SGDOptions& options = {});
  explicit SGD(const std::vector<Group>& groups);

 private:
  void update(const Entry& entry, const Tensor& grad) const override;

  std::vector<SGDOptions> options_;
};

}  // namespace taper::optim

TAPER_API_END
