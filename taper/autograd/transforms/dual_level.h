#pragma once

#include "taper/autograd/engine.h"
#include "taper/autograd/transforms/level.h"

namespace taper::detail {

struct Duals;

/// The level of one `jvp`. Each wrapper is a value with its Tangent. Every floating tensor that is
/// made inside is one, since a write may give it a tangent later.
class DualLevel final : public Level {
 public:
  /// Whether NoGrad stops tangents as it stops gradients. In PyTorch's graphs it does not.
  enum class UnderNoGrad : bool { Stops, Continues };

  explicit DualLevel(UnderNoGrad under_no_grad = UnderNoGrad::Stops)
      : under_no_grad_(under_no_grad) {}

  /// `x` with that tangent. A gradient that is taken inside reaches `x`. Errors call it by its
  /// position.
  Tensor enter(const Tensor& x, const Tensor& tangent, size_t position) const;
  /// Zeros if it has none.
  Tensor tangent_of(const Tensor& x) const;

  std::string_view name() const override { return "jvp"; }
  bool is_batching() const override { return false; }
  bool keeps(const Operator& op, Arguments arguments) const override;
  Results intercept(const Operator& op, Arguments arguments) override;
  Tensors run_forward(const std::shared_ptr<Function>& function, ForwardContext& context,
                      const Tensors& inputs) override;

 private:
  Tensors flatten(const Tensors& tensors) const override;
  Tensors unflatten(const Tensors& flat) const override;

  /// Tangents pass through a backward pass whether or not it records a history.
  bool carries_tangents() const;
  /// A wrapper, unless `primal` has a dtype without tangents.
  Tensor wrap(const Tensor& primal, const Tensor& tangent) const;
  /// Undefined for zeros.
  Tensor read_tangent(const Tensor& x) const;
  Duals duals_among(Arguments arguments) const;
  void write_tangent(const Tensor& target, const Tensor& tangent) const;
  Tensor run_view(const Operator& op, Arguments arguments, Arguments primals) const;

  UnderNoGrad under_no_grad_;
  int backward_depth_ = backward_depth();
};

}  // namespace taper::detail
