#include "taper/optim/adam.h"

#include "taper/ops/pointwise/infix.h"
#include "taper/ops/pointwise/ternary.h"

namespace taper::optim {

Adam::Adam(const Tensors& parameters, const AdamOptions& options)
    : Adam(std::vector{Group{parameters, options}}) {}

Adam::Adam(const std::vector<Group>& groups) : Adam("Adam", groups) {}

Adam::Adam(std::string name, const std::vector<Group>& groups) : Optimizer(std::move(name)) {
  for (const auto& [parameters, options] : groups) {
    expect_in_range("beta1", options.beta1, 1);
    expect_in_range("beta2", options.beta2, 1);
    expect_nonnegative("eps", options.eps);
    expect_nonnegative("weight_decay", options.weight_decay);
    std::vector<std::string> state = {"exp_avg", "exp_avg_sq"};
    if (options.amsgrad) state.emplace_back("max_exp_avg_sq");
    add_group(parameters, options.lr, state, /*counts_steps=*/true);
    options_.push_back(options);
  }
  expect_parameters();
}

void Adam::update(const Entry& entry, const Tensor& grad) const {
  const AdamOptions& options = options_[entry.group];
  const Tensor& parameter = entry.parameter;
  const Tensor& rate = lr(entry.group);
  const Tensor& step = entry.state.at("step");
  const Tensor& mean = entry.state.at("exp_avg");
  const Tensor& mean_square = entry.state.at("exp_avg_sq");

  const bool shrinks = options.decoupled_weight_decay && options.weight_decay != 0;
  if (shrinks) parameter.mul_(1 - (rate * options.weight_decay));
  const Tensor slope = shrinks ? grad : with_weight_decay(grad, parameter, options.weight_decay);
  lerp_(mean, slope, 1 - options.beta1);
  addcmul_(mean_square.mul_(options.beta2), slope, slope, 1 - options.beta2);
  const Tensor& spread =
      options.amsgrad ? entry.state.at("max_exp_avg_sq").clamp_min_(mean_square) : mean_square;

  // Both means start at zero, which these factors make up for.
  const Tensor step_size = rate / (1 - pow(options.beta1, step));
  const Tensor root_correction = (1 - pow(options.beta2, step)).sqrt();
  // In float16 the default eps would round to zero.
  const DType wide = compute_dtype(parameter.dtype());
  const Tensor denominator = (spread.to(wide).sqrt() / root_correction) + options.eps;
  parameter.sub_(mean.to(wide) * step_size / denominator);
}

}  // namespace taper::optim
