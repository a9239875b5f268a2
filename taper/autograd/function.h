#pragma once

#include <concepts>
#include <memory>
#include <string_view>
#include <vector>

#include "taper/core/base/export.h"
#include "taper/core/tensor/tensor.h"

TAPER_API_BEGIN

namespace taper {

/// What a Function's forward pass tells autograd.
struct ForwardContext {
  /// Inputs, outputs or other tensors that the backward pass needs. Keeping them here, not in
  /// members, gives them version checks and a history for higher derivatives.
  Tensors saved;
  /// Inputs that were changed in place. Each must also be returned.
  Tensors dirty;
  /// Outputs that have no gradient.
  Tensors non_differentiable;
};

struct BackwardContext {
  Tensors saved;
  std::vector<bool> needs_input_grad;
};

/// An operator with a gradient of your own, as `torch.autograd.Function`. It works the same inside
/// `compile`, which traces both methods. Other arguments are members of the derived class.
///
///     struct Scale : taper::Function {
///       double factor = 3;
///       Tensors forward(ForwardContext&, const Tensors& x) override { return {x[0]}; }
///       Tensors backward(const BackwardContext&, const Tensors& g) const override {
///         return {g[0] * factor};
///       }
///     };
///     Tensor y = taper::Function::apply(Scale(), {x})[0];
class Function {
 public:
  virtual ~Function() = default;

  /// For error messages.
  virtual std::string_view name() const { return "a custom Function"; }

  /// Runs under NoGrad. An input that it returns unchanged comes back as a view, which must not be
  /// modified in place.
  virtual Tensors forward(ForwardContext& context, const Tensors& inputs) = 0;

  /// Takes one gradient per output, zeros for an unused one, and returns one per input, undefined
  /// where none flows.
  virtual Tensors backward(const BackwardContext& context, const Tensors& grads) const = 0;

  template <std::derived_from<Function> Derived>
  static Tensors apply(Derived function, const Tensors& inputs) {
    return run(std::make_unique<Derived>(std::move(function)), inputs);
  }

 protected:
  Function() = default;
  Function(const Function&) = default;
  Function& operator=(const Function&) = default;

 private:
  static Tensors run(std::unique_ptr<Function> function, const Tensors& given);
};

}  // namespace taper

TAPER_API_END
