#include "taper/optim/adagrad.h"

#include "taper/ops/pointwise/infix.h"

namespace taper::optim {

Adagrad::Adagrad(const Tensors& parameters, const AdagradOptions& options)
    : Adagrad(std::vector{Group{parameters, options}}) {}

Adagrad::Adagrad(const std::vector<Group>& groups) : Optimizer("Adagrad") {
  for (const auto& [parameters, options] : groups) {
    expect_nonnegative("lr_decay", options.lr_decay);
    expect_nonnegative("weight_decay", options.weight_decay);
    expect_nonnegative("initial_accumulator_value", options.initial_accumulator_value);
    expect_nonnegative("eps", options.eps);
    add_group(parameters, options.lr, {"sum"}, /*counts_steps=*/true);
    options_.push_back(options);
  }
  expect_parameters();
}

void Adagrad::update(const Entry& entry, const Tensor& grad) const {
  const AdagradOptions& options = options_[entry.group];
  const Tensor slope = with_weight_decay(grad, entry.parameter, options.weight_decay);
  const Tensor rate = lr(entry.group) / (1 + ((entry.state.at("step") - 1) * options.lr_decay));
  // In float16 the default eps would round to zero.
  const DType wide = compute_dtype(entry.parameter.dtype());
  const Tensor& sum = entry.state.at("sum");
  // The sum only grows, so this changes it just once.
  if (options.initial_accumulator_value != 0) sum.clamp_min_(options.initial_accumulator_value);
  const Tensor total = sum.addcmul_(slope, slope).to(wide);
  entry.parameter.sub_(slope.to(wide) * rate / (total.sqrt() + options.eps));
}

}  // namespace taper::optim
