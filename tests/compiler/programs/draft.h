#pragma once

// Steps run eagerly as they are drawn, so that each can be chosen to suit the tensors so far.

#include "tests/compiler/programs/dice.h"
#include "tests/compiler/programs/step.h"

namespace taper::test {

/// What holds for a whole program.
struct Theme {
  std::vector<DType> dtypes;
  bool has_gradients = false;
  bool has_inner_backward = false;
  bool has_special_values = false;
  bool has_dtype_views = false;
  bool has_rounding = false;
  bool has_control_flow = false;
  bool has_long_axes = false;
};

/// Thrown by a move that finds no operands, or whose step fails.
struct Rejected {
  std::optional<Step> failed_step;
};

using Filter = std::function<bool(const Tensor&)>;

class Draft {
 public:
  explicit Draft(uint64_t seed) : dice(seed) {}

  Var new_var() { return Var{var_count_++}; }
  const Tensor& operator[](Var var) const { return scope.at(var); }
  int64_t size(Var var, int64_t dim) const { return scope.at(var).size(dim).value(); }

  /// Runs the step and appends it. Returns its result, or else its first operand.
  Var add(Step step);
  /// The steps added since the last time.
  Steps take_steps() { return std::exchange(steps_, {}); }
  size_t step_count() const { return steps_.size(); }

  /// Takes a variable out of scope, so that no step uses it.
  void seal(Var var) { sealed.insert(scope.extract(var)); }

  /// A variable that passes, more likely a recent one.
  std::optional<Var> find(const Filter& filter);
  Var pick(const Filter& filter);
  Var pick(int64_t least_rank = 0);
  /// Possibly counted from the end.
  int64_t dim_of(Var x);
  Extents sizes_of(Var x) const;
  DType dtype() { return dice.among(theme.dtypes); }
  Scalar number(DType dtype);

  /// A tensor with these sizes, if possible cut from one that exists.
  Var with_sizes(const Extents& sizes, std::optional<DType> dtype = {});
  /// A tensor that broadcasts to the sizes of `x`.
  Var partner(Var x, std::optional<DType> dtype = {});
  /// That or a number, of a category that can be written to `x`.
  Term term_for(Var x);
  /// Indices with these sizes into a dimension of `x`.
  Var positions(Var x, int64_t dim, const Extents& sizes);
  Var constant(const Extents& sizes, DType dtype);

  Dice dice;
  Theme theme;
  Scope scope;
  Scope sealed;
  /// Whether the steps now added run under NoGrad.
  bool no_grad = false;
  /// Whether a gradient may pass through a `cond`, which makes it contiguous only when compiled.
  bool has_cond = false;

 private:
  std::optional<Var> cut(Var source, const Extents& sizes);

  Steps steps_;
  int var_count_ = 0;
};

/// Adds a few steps that belong together, or throws Rejected.
using Move = void (*)(Draft&);

void add_view(Draft& draft);
void add_layout_change(Draft& draft);
void add_write(Draft& draft);
void add_computation(Draft& draft);
void add_control_flow(Draft& draft);
/// A custom Function or a checkpoint.
void add_custom_gradient(Draft& draft);
/// Differentiates inside the function.
void add_inner_backward(Draft& draft);
/// Differentiates some of `outputs` outside it, with respect to some of `leaves`.
void add_outer_backward(Draft& draft, const Vars& outputs, const Vars& leaves);

}  // namespace taper::test
