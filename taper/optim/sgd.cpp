#include "taper/optim/sgd.h"

#include "taper/core/base/fail.h"
#include "taper/ops/pointwise/infix.h"
#include "taper/ops/pointwise/ternary.h"

namespace taper::optim {

SGD::SGD(const Tensors& parameters, const SGDOptions& options)
    : SGD(std::vector{Group{parameters, options}}) {}

SGD::SGD(const std::vector<Group>& groups) : Optimizer("SGD") {
  for (const auto& [parameters, options] : groups) {
    expect_nonnegative("momentum", options.momentum);
    expect_nonnegative("dampening", options.dampening);
    expect_nonnegative("weight_decay", options.weight_decay);
    if (options.nesterov && (options.momentum == 0 || options.dampening != 0)) {
      detail::fail<ValueError>(
          "SGD: nesterov needs momentum and no dampening, but they are {} and {}", options.momentum,
          options.dampening);
    }
    std::vector<std::string> state;
    if (options.momentum != 0) state.emplace_back("momentum_buffer");
    add_group(parameters, options.lr, state, options.momentum != 0 && options.dampening != 0);
    options_.push_back(options);
  }
  expect_parameters();
}

void SGD::update(const Entry& entry, const Tensor& grad) const {
  const SGDOptions& options = options_[entry.group];
  const Tensor& parameter = entry.parameter;

  Tensor direction = with_weight_decay(grad, parameter, options.weight_decay);
  if (options.momentum != 0) {
    const Tensor& velocity = entry.state.at("momentum_buffer");
    const Tensor push = options.dampening == 0 ? direction
                                               : where(entry.state.at("step") == 1, direction,
                                                       direction * (1 - options.dampening));
    velocity.mul_(options.momentum).add_(push);
    direction = options.nesterov ? add(direction, velocity, options.momentum) : velocity;
  }
  parameter.sub_(direction.to(compute_dtype(parameter.dtype())) * lr(entry.group));
}

}  // namespace taper::optim
