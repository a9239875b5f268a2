#pragma once

// Gradients that exist only if a bool holds, such as that of a tensor which only one branch of a
// `cond` uses. Eager mode leaves a missing gradient undefined. A trace cannot tell, so there it has
// a value in any case, and a *condition*: a bool tensor without dimensions. An undefined condition
// surely holds. Where the condition fails the value may be anything, even a NaN.

#include "taper/autograd/grad_node.h"

namespace taper::detail {

/// A node whose gradients have other conditions than "any of those that it got exists".
class TAPER_API ConditionalNode : public GradNode {
 public:
  Results backward(const Results& grads, std::span<const bool> needed) final {
    return conditional_backward({grads}, needed).values;
  }

  Gradients conditional_backward(const Gradients& grads, std::span<const bool> needed) override = 0;
};

bool is_same_condition(const Tensor& a, const Tensor& b);
Tensor either_condition(const Tensor& a, const Tensor& b);
/// The engine keeps each condition on the device of its gradient.
Tensor condition_on(Device device, const Tensor& condition);

/// `grad` where the condition holds, and otherwise zeros. A term of a sum takes negative ones,
/// which change no other term. Derivatives of the result have the condition too.
Tensor or_zeros(Tensor grad, const Tensor& condition, double zero = 0);

}  // namespace taper::detail
