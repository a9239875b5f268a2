// Backward passes, inside the function and after it, and the ways to change them.

#include <algorithm>

#include "tests/compiler/programs/draft.h"
#include "tests/compiler/programs/vocabulary.h"

namespace taper::test {
namespace {

bool has_history(const Tensor& x) { return x.requires_grad() && !x.is_leaf(); }
bool is_trainable(const Tensor& x) { return x.requires_grad() && x.is_leaf(); }

/// Row-major, transposed, with gaps or broadcast.
Var tangent_for(Draft& d, Var output) {
  const DType dtype = d[output].dtype();
  const Extents sizes = d.sizes_of(output);
  Extents stored = sizes;
  switch (sizes.empty() ? 0 : d.dice.below(4)) {
    case 0: return d.constant(sizes, dtype);
    case 1:
      std::swap(stored.front(), stored.back());
      return d.add(STEP(transpose, d.constant(stored, dtype), 0, -1));
    case 2: stored.emplace_back(2); return d.add(STEP(select, d.constant(stored, dtype), -1, 1));
    default:
      stored[d.dice.below(std::ssize(stored))] = 1;
      return d.add(STEP(expand, d.constant(stored, dtype), sizes));
  }
}

Vars tangents_for(Draft& d, const Vars& outputs) {
  Vars tangents;
  for (const Var output : outputs) tangents.push_back(tangent_for(d, output));
  return tangents;
}

Vars some_differentiable(Draft& d, Vars vars) {
  std::erase_if(vars, [&](Var var) { return !d[var].defined() || !d[var].requires_grad(); });
  if (vars.empty()) throw Rejected();
  const Var kept = d.dice.among(vars);
  std::erase_if(vars, [&](Var var) { return var != kept && d.dice.percent(40); });
  return vars;
}

void use_grad(Draft& d) {
  const Var leaf = d.pick([](const Tensor& x) { return is_trainable(x) && x.grad().defined(); });
  const Var grad = d.add(STEP(grad_of, leaf));
  d.no_grad = true;
  if (d.dice.percent(70)) d.add(STEP(sub_, leaf, grad));
  if (d.dice.percent(50)) d.add(d.dice.percent(50) ? STEP(clear_grad, leaf) : STEP(zero_, grad));
}

}  // namespace

void add_custom_gradient(Draft& d) {
  const Var x = d.pick([](const Tensor& x) { return x.requires_grad(); });
  switch (d.dice.below(3)) {
    case 0: d.add(STEP(custom_view, x)); break;
    case 1: d.add(STEP(custom_negate_, x)); break;
    default: d.add(STEP(checkpointed_product, x, d.partner(x)));
  }
}

void add_inner_backward(Draft& d) {
  switch (d.dice.below(10)) {
    case 0: d.add(STEP(require_grad, d.pick())); return;
    case 1: d.add(STEP(detach_, d.pick())); return;
    case 2:
    case 3: use_grad(d); return;
    default: break;
  }
  const Vars outputs = {d.pick(has_history)};
  const Vars tangents = {d.dice.percent(30) ? d.with_sizes(d.sizes_of(outputs[0]))
                                            : tangent_for(d, outputs[0])};
  if (d.dice.percent(50)) {
    d.add(STEP(run_backward, outputs, tangents, d.dice.percent(70)));
  } else if (d.has_cond) {
    d.add(STEP(copy_of_gradient, outputs, tangents, d.pick(is_trainable), d.dice.percent(60)));
  } else {
    d.add(STEP(gradient, outputs, tangents, d.pick(is_trainable), d.dice.percent(60)));
  }
}

void add_outer_backward(Draft& d, const Vars& outputs, const Vars& leaves) {
  const Vars roots = some_differentiable(d, outputs);
  const Vars tangents = tangents_for(d, roots);
  if (d.dice.percent(55)) {
    d.add(STEP(run_backward, roots, tangents, true));
    return;
  }
  Vars targets = some_differentiable(d, leaves);
  const bool goes_on = d.dice.percent(60);
  if (goes_on && d.dice.percent(30)) {
    d.add(STEP(require_grad, tangents.front()));
    targets.push_back(tangents.front());
  }
  const Var first = d.add(STEP(copy_of_gradient, roots, tangents, targets.front(), goes_on));
  if (goes_on && d[first].defined()) add_outer_backward(d, {first, roots.front()}, targets);
}

}  // namespace taper::test
