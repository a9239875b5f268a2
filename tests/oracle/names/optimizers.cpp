// The optimizers and schedules. `trained` and `rates` have counterparts in test_names.py.

#include "tests/oracle/names/table.h"

namespace oracle {
namespace {

using namespace optim;

/// Rosenbrock's function of two parameters.
Tensor valley(const Tensors& w) {
  const Tensor all = cat({w[0], w[1].flatten()});
  const Tensor head = all.slice(0, 0, -1);
  return ((3 * (all.slice(0, 1) - head.square()).square()) + (1 - head).square()).sum();
}

Tensors starting_point() {
  return {tensor({-1.25, 1.0}, DType::Float64).requires_grad_(),
          tensor({0.5, -0.75, 2.0}, {3, 1}, DType::Float64).requires_grad_()};
}

void descend(const Optimizer& optimizer, int steps, bool is_compiled) {
  const auto* lbfgs = dynamic_cast<const LBFGS*>(&optimizer);
  std::function<Tensor()> evaluate = [&] {
    optimizer.zero_grad();
    const Tensor loss = valley(optimizer.parameters());
    loss.backward();
    if (lbfgs == nullptr) optimizer.step();
    return loss.detach();
  };
  if (is_compiled) evaluate = compile(evaluate);
  for (int i = 0; i < steps; ++i) lbfgs != nullptr ? lbfgs->step(evaluate) : evaluate();
}

/// The parameters after five steps. A second optimizer, which is compiled, takes over the state
/// after the first two.
template <class Algorithm, class Options>
Tensors trained(const Options& options) {
  Tensors w = starting_point();
  const Algorithm first(w, options);
  descend(first, 2, false);
  const Algorithm second(w, options);
  second.load_state_dict(first.state_dict());
  descend(second, 3, true);
  for (Tensor& x : w) x = x.detach();
  return w;
}

Tensor rates(const LrSchedule& schedule, int steps = 12) {
  const SGD optimizer(starting_point(), {.lr = 2});
  LrScheduler scheduler(optimizer, schedule);
  Tensors seen;
  for (int i = 0; i < steps; ++i, scheduler.step()) seen.push_back(optimizer.lr().clone());
  return stack(seen);
}

/// The scheduler too is replaced halfway by a compiled one.
Tensor plateau_rates(const Tensor& metrics, const ReduceLROnPlateauOptions& options) {
  const SGD optimizer(starting_point(), {.lr = 2});
  const ReduceLROnPlateau first(optimizer, options);
  const ReduceLROnPlateau second(optimizer, options);
  const auto compiled = compile([&](const Tensor& metric) { second.step(metric); });
  Tensors seen;
  for (const Tensor& metric : metrics.unbind()) {
    if (seen.size() == 9) second.load_state_dict(first.state_dict());
    seen.size() < 9 ? first.step(metric.item<double>()) : compiled(metric.clone());
    seen.push_back(optimizer.lr().clone());
  }
  return stack(seen);
}

}  // namespace

#define OPTIMIZER(Name, ...) \
  table.same("trained(optim." #Name ", " #__VA_ARGS__ ")", trained<Name>(Name##Options __VA_ARGS__))

void optimizer_rows(Table& table) {
  table.same("trained(optim.Adam)", trained<Adam>(AdamOptions()));
  table.same("trained(optim.RMSprop)", trained<RMSprop>(RMSpropOptions()));
  table.same("trained(optim.Adagrad)", trained<Adagrad>(AdagradOptions()));
  table.same("trained(optim.Adam, lr=0.3, betas=(0.5, 0.25), weight_decay=0.5, amsgrad=True)",
             trained<Adam>(AdamOptions{
                 .lr = 0.3, .beta1 = 0.5, .beta2 = 0.25, .weight_decay = 0.5, .amsgrad = true}));
  table.same("trained(optim.AdamW, lr=0.3, betas=(0.9, 0.25), amsgrad=True)",
             trained<AdamW>(AdamWOptions{.lr = 0.3, .beta2 = 0.25, .amsgrad = true}));
  OPTIMIZER(RMSprop, {.lr = 0.05,
                      .alpha = 0.8,
                      .eps = 0.1,
                      .weight_decay = 0.5,
                      .momentum = 0.7,
                      .centered = true});
  OPTIMIZER(Adagrad, {.lr = 0.2,
                      .lr_decay = 0.3,
                      .weight_decay = 0.5,
                      .initial_accumulator_value = 2,
                      .eps = 0.1});
  OPTIMIZER(LBFGS, {.lr = 0.5, .max_iter = 3, .history_size = 4});
  OPTIMIZER(LBFGS, {.max_iter = 3, .max_eval = 20, .line_search_fn = LineSearch::StrongWolfe});
  OPTIMIZER(LBFGS,
            {.lr = 30, .max_iter = 3, .max_eval = 20, .line_search_fn = LineSearch::StrongWolfe});
  OPTIMIZER(LBFGS,
            {.lr = 1e-4, .max_iter = 3, .max_eval = 7, .line_search_fn = LineSearch::StrongWolfe});
  OPTIMIZER(LBFGS, {.lr = 5, .max_iter = 2, .line_search_fn = LineSearch::StrongWolfe});
  OPTIMIZER(
      LBFGS,
      {.tolerance_grad = 0.1, .tolerance_change = 1e-3, .line_search_fn = LineSearch::StrongWolfe});

  table.same("rates(lambda o: StepLR(o, 3, 0.5))", rates(step_decay(3, 0.5)));
  table.same("rates(lambda o: MultiStepLR(o, [2, 5, 5]))", rates(multi_step_decay({2, 5, 5})));
  table.same("rates(lambda o: ExponentialLR(o, 0.8))", rates(exponential_decay(0.8)));
  table.same("rates(lambda o: PolynomialLR(o, 7, 2))", rates(polynomial_decay(7, 2)));
  table.same("rates(lambda o: LinearLR(o, 0.2, 0.9, 6))", rates(linear_ramp(6, 0.2, 0.9)));
  table.same("rates(lambda o: CosineAnnealingLR(o, 11, 0.2))", rates(cosine_decay(11, 0.1)));
  table.same("rates(lambda o: CosineAnnealingWarmRestarts(o, 5))", rates(cosine_restarts(5)));
  table.same("rates(lambda o: CosineAnnealingWarmRestarts(o, 2, 3, 0.2))",
             rates(cosine_restarts(2, 3, 0.1)));
  table.same("rates(lambda o: CyclicLR(o, 2, 6, 4, cycle_momentum=False))",
             rates(triangular_cycles(4, 3)));
  table.same("rates(lambda o: OneCycleLR(o, 2, 12, cycle_momentum=False))", rates(one_cycle(12)));
  table.same(
      "rates(lambda o: SequentialLR(o, [LinearLR(o, 0.5, 1, 3), ExponentialLR(o, 0.5)], [4]))",
      rates(in_sequence(linear_ramp(3, 0.5), 4, exponential_decay(0.5))));

  const Tensor metrics = table.input("metrics", {40});
  SAME(plateau_rates(metrics, {.factor = 0.1}));
  SAME(plateau_rates(
      metrics + 3,
      {.factor = 0.5, .patience = 1, .threshold = 0.3, .cooldown = 2, .min_lr = 0.05}));
  SAME(plateau_rates(metrics.cumsum(0), {.mode = PlateauMode::Max,
                                         .patience = 2,
                                         .threshold = 0.5,
                                         .threshold_mode = ThresholdMode::Absolute,
                                         .eps = 1e-3}));
}

}  // namespace oracle
