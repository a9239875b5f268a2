#include "taper/optim/clip_grad.h"

#include "taper/core/base/fail.h"
#include "taper/core/tensor/grad_mode.h"
#include "taper/ops/creation/creation.h"
#include "taper/ops/pointwise/infix.h"
#include "taper/ops/pointwise/ternary.h"
#include "taper/ops/reduction/statistics.h"
#include "taper/ops/view/rearrange.h"

namespace taper::optim {

using detail::fail;

namespace {

Tensors gradients_of(const Tensors& parameters) {
  Tensors grads;
  for (const Tensor& parameter : parameters) {
    if (Tensor grad = parameter.grad(); grad.defined()) grads.push_back(std::move(grad));
  }
  return grads;
}

}  // namespace

Tensor clip_grad_norm_(const Tensors& parameters, double max_norm, double norm_type) {
  if (!(max_norm >= 0) || !(norm_type > 0)) {
    fail<ValueError>("clip_grad_norm_: max_norm {} must be at least 0, and norm_type {} above 0",
                     max_norm, norm_type);
  }
  const Tensors grads = gradients_of(parameters);
  if (grads.empty()) return zeros({});

  const NoGrad no_grad;
  Tensors norms;
  norms.reserve(grads.size());
  for (const Tensor& grad : grads) norms.push_back(vector_norm(grad, norm_type));
  Tensor norm = vector_norm(stack(norms), norm_type);
  const Tensor scale = clamp(max_norm / (norm + 1e-6), std::nullopt, 1.0);
  for (const Tensor& grad : grads) grad.mul_(scale);
  return norm;
}

void clip_grad_value_(const Tensors& parameters, double limit) {
  if (!(limit >= 0)) fail<ValueError>("clip_grad_value_: the limit {} must be at least 0", limit);
  const NoGrad no_grad;
  for (const Tensor& grad : gradients_of(parameters)) clamp_(grad, -limit, limit);
}

}  // namespace taper::optim
