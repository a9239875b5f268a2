#include "taper/optim/grad_scaler.h"

#include <cmath>

#include "taper/compiler/trace/assume.h"
#include "taper/core/base/fail.h"
#include "taper/core/tensor/grad_mode.h"
#include "taper/ops/amp.h"
#include "taper/ops/creation/creation.h"
#include "taper/ops/pointwise/infix.h"
#include "taper/ops/pointwise/ternary.h"

namespace taper::optim {

using detail::fail;

GradScaler::GradScaler(const GradScalerOptions& options, Device device) : options_(options) {
  detail::refuse_while_tracing("constructing a gradient scaler");
  const auto expect = [](bool holds, std::string_view name, double value, std::string_view range) {
    if (!holds) fail<ValueError>("GradScaler: {} is {}, but must be {}", name, value, range);
  };
  const auto [init_scale, growth, backoff, interval] = options;
  expect(init_scale > 0 && std::isnormal(static_cast<float>(init_scale)), "init_scale", init_scale,
         "a positive float32");
  expect(growth > 1 && std::isfinite(growth), "growth_factor", growth, "above 1");
  expect(backoff > 0 && backoff < 1, "backoff_factor", backoff, "between 0 and 1");
  expect(interval > 0, "growth_interval", static_cast<double>(interval), "positive");
  const DefaultDevice on(device);
  scale_ = scalar_tensor(init_scale);
  growth_tracker_ = zeros({}, DType::Int64);
  found_inf_ = zeros({});
}

Tensor GradScaler::scale(const Tensor& loss) const { return loss * scale_; }

void GradScaler::step(const Optimizer& optimizer,
                      const std::function<void()>& after_unscaling) const {
  Tensors grads;
  for (const Tensor& parameter : optimizer.parameters()) {
    const Tensor grad = parameter.grad();
    if (!grad.defined()) continue;
    if (grad.dtype() == DType::Float16) {
      fail<DTypeError>(
          "GradScaler: unscaling float16 gradients would round them to zero again. Keep the "
          "parameters in float32, and use Autocast.");
    }
    if (grad.device() != scale_.device()) {
      fail<DeviceError>(
          "GradScaler: it is on {}, but a gradient is on {}. Construct it for that device.",
          scale_.device(), grad.device());
    }
    grads.push_back(grad);
  }
  const NoGrad no_grad;
  const Tensor found = zeros_like(found_inf_);
  detail::check_and_unscale_(grads, found, 1.0 / scale_);
  if (after_unscaling) after_unscaling();
  optimizer.step_unless(found);
  found_inf_.add_(found);
}

void GradScaler::update() const {
  detail::assume(watchable_, "a gradient scaler is the one that was traced");
  const Tensor overflowed = found_inf_ != 0;
  const Tensor streak = growth_tracker_ + 1;
  const Tensor is_due = streak >= options_.growth_interval;
  const Tensor grown = scale_ * options_.growth_factor;
  const Tensor without_overflow = where(is_due & isfinite(grown), grown, scale_);
  scale_.copy_(where(overflowed, scale_ * options_.backoff_factor, without_overflow));
  growth_tracker_.copy_(where(overflowed | is_due, 0, streak));
  found_inf_.zero_();
}

StateDict GradScaler::state_dict() const {
  return {{"scale", scale_.detach()}, {"growth_tracker", growth_tracker_.detach()}};
}

void GradScaler::load_state_dict(const StateDict& state) const {
  detail::copy_state(state_dict(), state, "the state dict does not fit this GradScaler");
}

}  // namespace taper::optim
