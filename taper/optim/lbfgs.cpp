#include "taper/optim/lbfgs.h"

#include <algorithm>
#include <cmath>

#include "taper/compiler/trace/assume.h"
#include "taper/core/base/fail.h"
#include "taper/core/tensor/grad_mode.h"
#include "taper/ops/ops.h"
#include "taper/optim/line_search.h"

namespace taper::optim {
namespace {

using detail::fail;
using detail::LinePoint;

// Autocast would narrow `dot`.
double inner_product(const Tensor& a, const Tensor& b) { return (a * b).sum().item<double>(); }

double largest_magnitude(const Tensor& x) {
  return x.numel() == 0 ? 0 : x.abs().amax().item<double>();
}

/// That of the vector which holds them all.
DType joint_dtype(const Tensors& parameters) {
  DType dtype = DType::Float32;
  for (const Tensor& parameter : parameters) {
    if (!is_floating(parameter.dtype())) {
      fail<DTypeError>("LBFGS: a parameter is {}, but must hold real floats", parameter.dtype());
    }
    dtype = promote_types(dtype, parameter.dtype());
  }
  return dtype;
}

/// The loss as a function of all parameters, seen as one vector.
class Objective {
 public:
  Objective(const std::function<Tensor()>& closure, Tensors parameters, DType dtype)
      : closure_(closure), parameters_(std::move(parameters)), dtype_(dtype) {}

  int64_t evaluations() const { return evaluations_; }

  Tensor loss() {
    ++evaluations_;
    const GradMode with_gradients(true);
    return closure_();
  }

  /// That of the latest loss.
  Tensor grad() const {
    return joined([](const Tensor& x) { return x.grad().defined() ? x.grad() : zeros_like(x); });
  }

  Tensor position() const {
    return joined([](const Tensor& x) { return x; });
  }

  void move_to(const Tensor& position) const {
    SymInt start = 0;
    for (const Tensor& parameter : parameters_) {
      parameter.copy_(position.narrow(0, start, parameter.numel()).view(parameter.sizes()));
      start += parameter.numel();
    }
  }

  /// Searches from `origin`, where the parameters are, and moves them to the result. If the closure
  /// throws, they go back.
  LinePoint search(const LinePoint& origin, const Tensor& direction, double step,
                   const detail::LineSearchLimits& limits) {
    const Tensor start = position();
    const auto evaluate = [&](double distance) {
      move_to(add(start, direction, distance));
      LinePoint point = {.step = distance, .loss = loss().item<double>(), .grad = grad()};
      point.slope = inner_product(point.grad, direction);
      return point;
    };
    try {
      LinePoint found = detail::strong_wolfe_search(evaluate, origin, step, limits);
      move_to(add(start, direction, found.step));
      return found;
    } catch (...) {
      move_to(start);
      throw;
    }
  }

 private:
  Tensor joined(Tensor (*part_of)(const Tensor& parameter)) const {
    Tensors parts;
    for (const Tensor& parameter : parameters_)
      parts.push_back(part_of(parameter).flatten().to(dtype_));
    return cat(parts);
  }

  const std::function<Tensor()>& closure_;
  Tensors parameters_;
  DType dtype_;
  int64_t evaluations_ = 0;
};

}  // namespace

LBFGS::LBFGS(const Tensors& parameters, const LBFGSOptions& options)
    : Optimizer("LBFGS"),
      options_(options),
      max_eval_(options.max_eval.value_or((SymInt(options.max_iter) * 5 / 4).value())) {
  if (options.max_iter < 1 || max_eval_ < 1 || options.history_size < 1) {
    fail<ValueError>("LBFGS: max_iter {}, max_eval {} and history_size {} must be positive",
                     options.max_iter, max_eval_, options.history_size);
  }
  add_group(parameters, options.lr, {}, /*counts_steps=*/false);
  expect_parameters();

  SymInt count = 0;
  for (const Tensor& parameter : parameters) count += parameter.numel();
  const DType dtype = joint_dtype(parameters);
  const DefaultDevice device(parameters.front().device());
  // The history is a ring, into which "pairs" changes of the position and the gradient have gone.
  set_shared_state({{"n_iter", zeros({}, DType::Int64)},
                    {"pairs", zeros({}, DType::Int64)},
                    {"old_stps", zeros({options.history_size, count}, dtype)},
                    {"old_dirs", zeros({options.history_size, count}, dtype)},
                    {"ro", zeros({options.history_size}, DType::Float64)},
                    {"H_diag", ones({}, DType::Float64)},
                    {"prev_step", zeros({count}, dtype)},
                    {"prev_flat_grad", zeros({count}, dtype)}});
}

void LBFGS::update(const Entry& /*entry*/, const Tensor& /*grad*/) const {
  fail<ValueError>(
      "LBFGS: a step evaluates the loss several times, so pass it a closure that does that");
}

void LBFGS::remember(const Tensor& grad) const {
  const StateDict& state = shared_state();
  const Tensor change = grad - state.at("prev_flat_grad");
  const double curvature = inner_product(change, state.at("prev_step"));
  if (!(curvature > 1e-10)) return;
  const int64_t row = state.at("pairs").item<int64_t>() % options_.history_size;
  state.at("old_stps")[row] = state.at("prev_step");
  state.at("old_dirs")[row] = change;
  state.at("ro")[row] = 1 / curvature;
  state.at("H_diag").fill_(curvature / inner_product(change, change));
  state.at("pairs").add_(1);
}

Tensor LBFGS::direction_for(const Tensor& grad) const {
  const StateDict& state = shared_state();
  const Tensor& steps = state.at("old_stps");
  const Tensor& changes = state.at("old_dirs");
  const std::vector<double> inverse_curvatures = state.at("ro").to_vector<double>();
  const auto end = std::max<int64_t>(state.at("pairs").item<int64_t>(), 0);
  const int64_t first = std::max<int64_t>(end - options_.history_size, 0);

  // The two-loop recursion: from the newest pair to the oldest, and back.
  Tensor direction = -grad;
  std::vector<double> shares(inverse_curvatures.size());
  for (int64_t pair = end; pair-- > first;) {
    const int64_t row = pair % options_.history_size;
    shares[row] = inner_product(steps[row], direction) * inverse_curvatures[row];
    direction.sub_(changes[row], shares[row]);
  }
  direction.mul_(state.at("H_diag"));
  for (int64_t pair = first; pair < end; ++pair) {
    const int64_t row = pair % options_.history_size;
    const double excess = inner_product(changes[row], direction) * inverse_curvatures[row];
    direction.add_(steps[row], shares[row] - excess);
  }
  return direction;
}

Tensor LBFGS::step(const std::function<Tensor()>& closure) const {
  detail::refuse_while_tracing("a step of LBFGS (compile its closure instead)");
  if (!closure) fail<ValueError>("LBFGS: the closure is an empty function");
  const NoGrad no_grad;
  const StateDict& state = shared_state();
  const Tensor& last_step = state.at("prev_step");
  if (joint_dtype(parameters()) != last_step.dtype()) {
    fail<ValueError>(
        "LBFGS: the parameters have changed their dtype; construct the optimizer after converting "
        "the model");
  }
  const double tolerance = options_.tolerance_change;
  Objective objective(closure, parameters(), last_step.dtype());
  Tensor first_loss = objective.loss();
  LinePoint here = {.loss = first_loss.item<double>(), .grad = objective.grad()};

  for (int64_t iteration = 1; !(largest_magnitude(here.grad) <= options_.tolerance_grad);
       ++iteration) {
    remember(here.grad);
    const Tensor direction = direction_for(here.grad);
    auto distance = lr().item<double>();
    // Nothing is known of the curvature yet, so the first step is kept short.
    if (state.at("n_iter").add_(1).item<int64_t>() == 1) {
      distance *= std::min(1.0, 1 / here.grad.abs().sum().item<double>());
    }
    state.at("prev_flat_grad").copy_(here.grad);
    const LinePoint origin = {0, here.loss, inner_product(here.grad, direction), here.grad};
    last_step.copy_(direction * distance);
    if (origin.slope > -tolerance) break;

    const bool is_last = iteration == options_.max_iter;
    if (options_.line_search_fn == LineSearch::StrongWolfe) {
      // PyTorch's search has this tolerance, whatever `tolerance_change` is.
      const double resolution = 1e-9 / largest_magnitude(direction);
      here = objective.search(origin, direction, distance,
                              {max_eval_ - objective.evaluations(), resolution});
      last_step.copy_(direction * here.step);
    } else {
      objective.move_to(objective.position() + last_step);
      if (!is_last) here = {.loss = objective.loss().item<double>(), .grad = objective.grad()};
    }
    if (is_last || objective.evaluations() >= max_eval_) break;
    if (largest_magnitude(last_step) <= tolerance || std::abs(here.loss - origin.loss) < tolerance)
      break;
  }
  return first_loss;
}

}  // namespace taper::optim
