#include "taper/autograd/transforms/pullback.h"

#include <algorithm>

#include "taper/autograd/grad.h"
#include "taper/autograd/history.h"
#include "taper/autograd/transforms/dual_level.h"
#include "taper/autograd/transforms/vmap.h"
#include "taper/core/tensor/capture.h"
#include "taper/core/tensor/grad_mode.h"
#include "taper/ops/creation/creation.h"
#include "taper/ops/pointwise/logic.h"
#include "taper/ops/support.h"
#include "taper/ops/view/rearrange.h"

namespace taper::detail {
namespace {

bool may_keep_history(GraphChoice choice) {
  return choice ? *choice == CreateGraph::Yes : is_grad_enabled();
}

Tensors detached(Tensors tensors) {
  for (Tensor& x : tensors) x = detach(x);
  return tensors;
}

/// Whether the history of `outputs` ends at any leaf but `own`.
bool has_other_leaves(const Tensors& outputs, const Edges& own) {
  Edges roots;
  for (const Tensor& y : outputs) roots.push_back(history(y));
  return std::ranges::any_of(reachable_nodes(roots), [&](const GradNode* node) {
    const auto is_node = [&](const Edge& edge) { return edge.node.get() == node; };
    return node->inputs.empty() && std::ranges::none_of(own, is_node);
  });
}

void append_each(std::vector<Tensors>& lists, const Tensors& items) {
  for (size_t i = 0; i < items.size(); ++i) lists[i].push_back(items[i]);
}

Tensors each_joined(const std::vector<Tensors>& lists) {
  Tensors wholes;
  for (const Tensors& parts : lists) wholes.push_back(parts.size() == 1 ? parts[0] : cat(parts));
  return wholes;
}

}  // namespace

Tensor basis_rows(const Tensor& model, const SymInt& first, const SymInt& count) {
  const DefaultDevice device(model.device());
  const Tensor is_one = eq(unsqueeze(arange(first, first + count), 1), arange(model.numel()));
  return view(to(is_one, model.dtype()), joined({count}, model.sizes()));
}

Pullback::Pullback(const TensorsFunction& function, const Tensors& inputs, GraphChoice choice) {
  const bool may_keep = may_keep_history(choice);
  const GradMode enabled(true);
  // A variable of its own for each input, so that one tensor passed twice has two derivatives.
  Edges leaves;
  for (const Tensor& input : inputs) {
    const Tensor& variable = variables_.emplace_back(may_keep ? alias(input) : detach(input));
    if (!variable.requires_grad()) leaves.push_back(history(variable.requires_grad_()));
  }
  outputs_ = function(variables_);
  // Detaching the results would also take their tangents.
  keeps_history_ =
      may_keep && (choice || Level::is_any_forward() || has_other_leaves(outputs_, leaves));
}

Tensors Pullback::outputs() const { return keeps_history_ ? outputs_ : detached(outputs_); }

Tensors Pullback::pull_back(const Tensors& outputs, const Tensors& weights) const {
  if (weights.size() != outputs.size())
    fail<ValueError>("there are {} outputs, but {} weights", outputs.size(), weights.size());
  const auto has_history = [](const Tensor& x) { return x.defined() && x.requires_grad(); };
  GradOptions options{.retain_graph = true,
                      .create_graph = keeps_history_ || (is_grad_enabled() &&
                                                         std::ranges::any_of(weights, has_history)),
                      .allow_unused = true};
  Tensors varying;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!outputs[i].requires_grad()) continue;
    varying.push_back(outputs[i]);
    options.grad_outputs.push_back(weights[i]);
  }
  Tensors gradients = grad(varying, variables_, options);
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (!gradients[i].defined()) gradients[i] = zeros_like(variables_[i]);
  }
  return gradients;
}

Tensors Pullback::gradients(std::string_view caller) const {
  const Tensor& value = outputs_.front();
  if (!expect(value.numel() == 1))
    fail<ShapeError>("{}: the function must return one element, not sizes {}", caller,
                     value.sizes());
  return pull_back({value}, {Tensor()});
}

Tensors Pullback::rows_at_once(const Tensor& output, const SymInt& first,
                               const SymInt& count) const {
  const auto row = [&](const std::vector<Tensors>& weights) {
    return pull_back({output}, weights.front());
  };
  const GradMode mode(keeps_history_);
  // A checkpoint repeats its draws, which are the same for each row.
  return run_vmap(row, {{basis_rows(output, first, count)}}, {.randomness = Randomness::Same});
}

Tensors Pullback::rows_in_batches(const Tensor& output) const {
  if (Capture::current() != nullptr) return rows_at_once(output, 0, output.numel());
  // Eager mode stores each intermediate gradient for all rows of a batch.
  constexpr int64_t most_rows = 128;
  const int64_t count = output.numel().value();
  std::vector<Tensors> parts(variables_.size());
  for (int64_t first = 0; first < count; first += most_rows)
    append_each(parts, rows_at_once(output, first, std::min(most_rows, count - first)));
  return each_joined(parts);
}

Tensors Pullback::rows_one_by_one(const Tensor& output) const {
  std::vector<Tensors> parts(variables_.size());
  for (int64_t element = 0; element < output.numel().value(); ++element) {
    Tensors gradients = pull_back({output}, {basis_rows(output, element, 1)[0]});
    for (Tensor& gradient : gradients) gradient = unsqueeze(gradient, 0);
    append_each(parts, gradients);
  }
  return each_joined(parts);
}

std::vector<Tensors> Pullback::jacobians() const {
  const GradMode mode(keeps_history_);
  const auto rows_of = [&](const Tensor& output) -> Tensors {
    if (always(output.numel() == 0) || !output.requires_grad()) return {};
    if (always(output.numel() == 1)) return rows_one_by_one(output);
    try {
      return rows_in_batches(output);
    } catch (const InternalError&) {
      throw;
    } catch (const Error&) {
      // Compiled functions, and Functions that read values, take no batch of gradients. Any other
      // error comes again.
      return rows_one_by_one(output);
    }
  };
  std::vector<Tensors> jacobians;
  for (const Tensor& output : outputs_) {
    const DefaultDevice device(output.device());
    const Tensors rows = rows_of(output);
    Tensors& own = jacobians.emplace_back();
    for (size_t i = 0; i < variables_.size(); ++i) {
      const Shape sizes = joined(output.sizes(), variables_[i].sizes());
      own.push_back(rows.empty() ? zeros(sizes, variables_[i].dtype())
                                 : reshape(contiguous(rows[i]), sizes));
    }
  }
  return jacobians;
}

JvpResult run_jvp(const TensorsFunction& function, const Tensors& inputs, const Tensors& tangents,
                  GraphChoice choice) {
  if (tangents.size() != inputs.size())
    fail<ValueError>("jvp: there are {} inputs, but {} tangents", inputs.size(), tangents.size());
  const bool keeps_history = may_keep_history(choice);
  const GradMode enabled(true);
  const auto level = std::make_shared<DualLevel>();
  Tensors duals;
  for (size_t i = 0; i < inputs.size(); ++i) {
    duals.push_back(keeps_history ? level->enter(inputs[i], tangents[i], i)
                                  : level->enter(detach(inputs[i]), detach(tangents[i]), i));
  }
  const Tensors outputs = [&] {
    const ModeScope inside(Slot::Subclass, *level);
    return function(duals);
  }();
  JvpResult result;
  for (const Tensor& y : outputs) {
    result.outputs.push_back(level->unwrap(y));
    result.tangents.push_back(level->tangent_of(y));
  }
  return keeps_history ? result : JvpResult{detached(result.outputs), detached(result.tangents)};
}

}  // namespace taper::detail
