#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "taper/core/base/export.h"
#include "taper/optim/optimizer.h"

TAPER_API_BEGIN

namespace taper::optim {

enum class LineSearch : bool { None, StrongWolfe };

struct LBFGSOptions {
  double lr = 1;
  /// The most iterations in one step.
  int64_t max_iter = 20;
  /// A step ends once it has called the closure this often. `max_iter * 5 / 4` if left out.
  std::optional<int64_t> max_eval;
  /// It also ends once no element of the gradient exceeds this,
  double tolerance_grad = 1e-7;
  /// or an iteration changes the loss or the parameters by less than this.
  double tolerance_change = 1e-9;
  /// Each iteration that it remembers takes twice the memory of the parameters, from the start.
  int64_t history_size = 100;
  LineSearch line_search_fn = LineSearch::None;
};

/// The limited-memory BFGS method, which treats all parameters as one vector.
class LBFGS : public Optimizer {
 public:
  explicit LBFGS(const Tensors& parameters, const LBFGSOptions& options = {});

  /// Iterates, and returns the first loss. `closure` clears the gradients, computes the loss, calls
  /// `backward` and returns the loss. It may be compiled, but this reads values and so may not.
  Tensor step(const std::function<Tensor()>& closure) const;

 private:
  /// Throws, because a step needs a closure.
  void update(const Entry& entry, const Tensor& grad) const override;

  /// Adds the change since the last iteration to the history, if it shows a positive curvature.
  void remember(const Tensor& grad) const;
  /// Minus the gradient, times the estimate of the inverse Hessian.
  Tensor direction_for(const Tensor& grad) const;

  LBFGSOptions options_;
  int64_t max_eval_;
};

}  // namespace taper::optim

TAPER_API_END
