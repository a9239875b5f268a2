#include "taper/optim/adamw.h"

#include "taper/ops/pointwise/infix.h"
#include "taper/ops/pointwise/ternary.h"

namespace taper::optim {

AdamW::AdamW(const Tensors& parameters, const AdamWOptions& options)
    : AdamW(std::vector{Group{parameters, options}}) {}

AdamW::AdamW(const std::vector<Group>& groups) : Optimizer("AdamW") {
  for (const auto& [parameters, options] : groups) {
    expect_in_range("beta1", options.beta1, 1);
    expect_in_range("beta2", options.beta2, 1);
    expect_nonnegative("eps", options.eps);
    expect_nonnegative("weight_decay", options.weight_decay);
    add_group(parameters, options.lr, {"exp_avg", "exp_avg_sq"}, /*counts_steps=*/true);
    options_.push_back(options);
  }
  expect_parameters();
}

void AdamW::update(const Entry& entry, const Tensor& grad) const {
  const AdamWOptions& options = options_[entry.group];
  const Tensor& parameter = entry.parameter;
  const Tensor& rate = lr(entry.group);
  const Tensor& step = entry.state.at("step");
  const Tensor& mean = entry.state.at("exp_avg");
  const Tensor& mean_square = entry.state.at("exp_avg_sq");

  if (options.weight_decay != 0) parameter.mul_(1 - (rate * options.weight_decay));
  lerp_(mean, grad, 1 - options.beta1);
  addcmul_(mean_square.mul_(options.beta2), grad, grad, 1 - options.beta2);

  // Both means start at zero, which these factors make up for.
  const Tensor step_size = rate / (1 - pow(options.beta1, step));
  const Tensor root_correction = (1 - pow(options.beta2, step)).sqrt();
  // In float16 the default eps would round to zero.
  const DType wide = compute_dtype(parameter.dtype());
  const Tensor denominator = (mean_square.to(wide).sqrt() / root_correction) + options.eps;
  parameter.sub_(mean.to(wide) * step_size / denominator);
}

}  // namespace taper::optim
