#include "taper/optim/reduce_lr_on_plateau.h"

#include <limits>

#include "taper/compiler/trace/assume.h"
#include "taper/core/base/fail.h"
#include "taper/core/tensor/grad_mode.h"
#include "taper/ops/ops.h"

namespace taper::optim {

using detail::fail;

ReduceLROnPlateau::ReduceLROnPlateau(const Optimizer& optimizer,
                                     const ReduceLROnPlateauOptions& options)
    : optimizer_(&optimizer), options_(options) {
  detail::refuse_while_tracing("constructing a learning rate scheduler");
  if (!(options.factor >= 0 && options.factor < 1)) {
    fail<ValueError>("ReduceLROnPlateau: factor is {}, but must be in [0, 1)", options.factor);
  }
  const DefaultDevice device(optimizer.lr().device());
  constexpr double infinity = std::numeric_limits<double>::infinity();
  best_ = scalar_tensor(options.mode == PlateauMode::Min ? infinity : -infinity, DType::Float64);
  bad_steps_ = zeros({}, DType::Int64);
  cooldown_ = zeros({}, DType::Int64);
}

void ReduceLROnPlateau::step(double metric) const {
  detail::refuse_while_tracing("giving a scheduler its metric as a plain number");
  step(best_.new_full({}, metric));
}

void ReduceLROnPlateau::step(const Tensor& metric) const {
  detail::assume(watchable_, "a learning rate scheduler is the one that was traced");
  if (metric.numel() != 1) {
    fail<ShapeError>("ReduceLROnPlateau: the metric {} must have one element", metric.sizes());
  }
  const NoGrad no_grad;
  const Tensor value = metric.reshape({}).to(best_.device()).to(DType::Float64);
  const bool minimizes = options_.mode == PlateauMode::Min;
  const double margin = minimizes ? -options_.threshold : options_.threshold;
  const Tensor to_beat =
      options_.threshold_mode == ThresholdMode::Relative ? best_ * (1 + margin) : best_ + margin;
  const Tensor improves = minimizes ? value < to_beat : value > to_beat;
  const Tensor bad_steps = where(improves | (cooldown_ > 0), 0, bad_steps_ + 1);
  const Tensor reduces = bad_steps > options_.patience;

  best_.copy_(where(improves, value, best_));
  bad_steps_.copy_(where(reduces, 0, bad_steps));
  cooldown_.copy_(where(reduces, options_.cooldown, clamp(cooldown_ - 1, 0)));
  for (size_t group = 0; group < optimizer_->group_count(); ++group) {
    const Tensor& rate = optimizer_->lr(group);
    const Tensor lower = clamp(rate * options_.factor, options_.min_lr);
    rate.copy_(where(reduces.to(rate.device()) & (rate - lower > options_.eps), lower, rate));
  }
}

StateDict ReduceLROnPlateau::state_dict() const {
  return {{"best", best_.detach()},
          {"num_bad_epochs", bad_steps_.detach()},
          {"cooldown_counter", cooldown_.detach()}};
}

void ReduceLROnPlateau::load_state_dict(const StateDict& state) const {
  detail::copy_state(state_dict(), state, "the state dict does not fit this ReduceLROnPlateau");
}

}  // namespace taper::optim
