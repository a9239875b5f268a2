#include "taper/optim/rmsprop.h"

#include "taper/ops/pointwise/infix.h"

namespace taper::optim {

RMSprop::RMSprop(const Tensors& parameters, const RMSpropOptions& options)
    : RMSprop(std::vector{Group{parameters, options}}) {}

RMSprop::RMSprop(const std::vector<Group>& groups) : Optimizer("RMSprop") {
  for (const auto& [parameters, options] : groups) {
    expect_nonnegative("alpha", options.alpha);
    expect_nonnegative("eps", options.eps);
    expect_nonnegative("weight_decay", options.weight_decay);
    expect_nonnegative("momentum", options.momentum);
    std::vector<std::string> state = {"square_avg"};
    if (options.momentum != 0) state.emplace_back("momentum_buffer");
    if (options.centered) state.emplace_back("grad_avg");
    add_group(parameters, options.lr, state, /*counts_steps=*/true);
    options_.push_back(options);
  }
  expect_parameters();
}

void RMSprop::update(const Entry& entry, const Tensor& grad) const {
  const RMSpropOptions& options = options_[entry.group];
  const Tensor slope = with_weight_decay(grad, entry.parameter, options.weight_decay);
  // In float16 the default eps would round to zero.
  const DType wide = compute_dtype(entry.parameter.dtype());

  const Tensor& mean_square = entry.state.at("square_avg");
  Tensor variance =
      mean_square.mul_(options.alpha).addcmul_(slope, slope, 1 - options.alpha).to(wide);
  if (options.centered) {
    variance =
        variance - entry.state.at("grad_avg").lerp_(slope, 1 - options.alpha).to(wide).square();
  }
  Tensor direction = slope.to(wide) / (variance.sqrt() + options.eps);
  if (options.momentum != 0) {
    direction = entry.state.at("momentum_buffer").mul_(options.momentum).add_(direction).to(wide);
  }
  entry.parameter.sub_(direction * lr(entry.group));
}

}  // namespace taper::optim
