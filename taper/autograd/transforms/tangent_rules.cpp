// No operator has a rule for forward mode. An elementwise one has a diagonal Jacobian, so its
// gradient rule serves as it is. A linear or bilinear one runs on the tangents. For any other, the
// gradient rule is linear in the gradient, and its transpose is taken.

#include <algorithm>

#include "taper/autograd/engine.h"
#include "taper/autograd/history.h"
#include "taper/autograd/saved_tensor.h"
#include "taper/autograd/transforms/tangent.h"
#include "taper/core/tensor/grad_mode.h"
#include "taper/core/tensor/operator_call.h"
#include "taper/ops/creation/creation.h"
#include "taper/ops/pointwise/binary.h"
#include "taper/ops/support.h"

namespace taper::detail {
namespace {

Tensor total_of(const Tensor& total, const Tensor& term) {
  return total.defined() && term.defined() ? add(total, term) : total.defined() ? total : term;
}

/// Collects an operator's gradient rules for the inputs that have tangents.
class RuleTape final : public Tape {
 public:
  struct Entry {
    Results inputs;
    Flags needed;
    Rule rule;
    ArgumentList saved;
  };

  RuleTape(const Results& results, const Duals& duals) : results_(results), duals_(duals) {}

  const Results& results() const override { return results_; }

  bool needs(const Operand& input) const override {
    return input.is_tensor() && duals_.tangent_of(input.tensor()).defined();
  }

  void gradients(const Results& inputs, Rule rule, ArgumentList saved) override {
    Flags needed;
    for (const Tensor& input : inputs) needed.push_back(needs(input));
    if (std::ranges::count(needed, true) != 0)
      entries.push_back({inputs, needed, std::move(rule), std::move(saved)});
  }

  std::vector<Entry> entries;

 private:
  const Results& results_;
  const Duals& duals_;
};

/// Nothing if a rule sums over elements itself.
std::optional<Tensor> diagonal_tangent(const RuleTape& tape, const Duals& duals) {
  const Tensor& y = tape.result();
  Tensor total;
  for (const RuleTape::Entry& entry : tape.entries) {
    for (size_t i = 0; i < entry.inputs.size(); ++i) {
      if (!entry.needed[i]) continue;
      Flags one(entry.inputs.size(), false);
      one[i] = true;
      const Tensor term =
          entry.rule({conform(duals.tangent_of(entry.inputs[i]), y)}, one, entry.saved)[i];
      if (term.defined() && term.dim() != y.dim()) return std::nullopt;
      total = total_of(total, term);
    }
  }
  return total.defined() ? conform(total, y) : total;
}

bool has_number_for_tensor(const Operator& op, Arguments arguments) {
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (op.schema.parameters[i].type.is(Schema::Kind::Tensor) &&
        arguments[i].get_if<Scalar>() != nullptr) {
      return true;
    }
  }
  return false;
}

Results linear_tangents(const Operator& op, Arguments arguments, const Duals& duals) {
  return dispatch(op, map_tensors(arguments, [&](const Tensor& x) {
                    Tensor tangent = duals.tangent_of(x);
                    if (tangent.defined()) return tangent;
                    return is_differentiable(x.dtype()) ? zeros(x.sizes(), x.dtype()) : x;
                  }));
}

Tensor bilinear_tangent(const Operator& op, Arguments arguments, const Duals& duals) {
  Tensor total;
  for (size_t i = 0; i < 2; ++i) {
    ArgumentList changed(arguments.begin(), arguments.end());
    changed[i] = duals.tangent_of(arguments[i].tensor());
    if (!changed[i].is_none()) total = total_of(total, dispatch(op, changed).front());
  }
  return total;
}

Results transposed_tangents(const RuleTape& tape, const Duals& duals) {
  Tensors tangents;
  Tensors known;
  for (const RuleTape::Entry& entry : tape.entries) {
    for (const Tensor& input : entry.inputs) tangents.push_back(duals.tangent_of(input));
    for_each_tensor(entry.saved, [&](const Tensor& x) { known.push_back(x); });
  }
  const auto pull_back = [&](const Tensors& grads) {
    Tensors gradients;
    for (const RuleTape::Entry& entry : tape.entries) {
      const Results part = entry.rule({grads.begin(), grads.end()}, entry.needed, entry.saved);
      gradients.insert(gradients.end(), part.begin(), part.end());
    }
    return gradients;
  };
  const Tensors results(tape.results().begin(), tape.results().end());
  const Tensors pushed = transpose_at(pull_back, results, tangents, known);
  return {pushed.begin(), pushed.end()};
}

}  // namespace

Tensor Duals::tangent_of(const Tensor& primal) const {
  const auto found = std::ranges::find_if(
      primals, [&](const Tensor& x) { return primal.defined() && x.is_same(primal); });
  return found != primals.end() ? tangents[found - primals.begin()] : Tensor();
}

Tensors transpose_at(const LinearMap& pull_back, const Tensors& results, const Tensors& tangents,
                     const Tensors& known) {
  const GradMode enabled(true);
  // A checkpoint must not take what is needed at once.
  const ScopedValue<const SavedValueKeeper*> directly(current_saved_value_keeper(), nullptr);
  BackwardPass pass{.targets = Edges(), .retain_graph = true, .create_graph = true};
  // Any point would do for a linear map, but some rules take the logarithm of a gradient.
  Tensors points;
  for (const Tensor& y : results) {
    const bool varies = y.defined() && is_differentiable(y.dtype());
    points.push_back(varies ? ones(y.sizes(), y.dtype()).requires_grad_() : Tensor());
    pass.targets->push_back(varies ? history(points.back()) : Edge());
  }
  // Or each call would walk the whole history so far.
  for (const Tensor& x : known) {
    if (const Edge edge = x.defined() ? history(x) : Edge()) pass.stops.insert(edge.node.get());
  }
  const Tensors gradients = pull_back(points);
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (!tangents[i].defined() || !gradients[i].defined()) continue;
    const Tensor gradient = fit_gradient(gradients[i], type_of(tangents[i]), "a gradient rule");
    if (!gradient.requires_grad()) continue;
    pass.roots.push_back(history(gradient));
    pass.seeds.push_back(tangents[i]);
  }
  return run_backward(pass);
}

Results push_forward(const Operator& op, Arguments arguments, const Results& results,
                     const Duals& duals) {
  const auto varies = [](const Tensor& y) { return y.defined() && is_differentiable(y.dtype()); };
  if (duals.primals.empty() || op.vjp == nullptr || std::ranges::none_of(results, varies))
    return Results(results.size());
  const bool is_pointwise = OperatorCall(op, {arguments.begin(), arguments.end()}).is_pointwise();
  if (!is_pointwise && !has_number_for_tensor(op, arguments)) {
    if (op.traits.linearity == Linearity::Linear) return linear_tangents(op, arguments, duals);
    if (op.traits.linearity == Linearity::Bilinear) return {bilinear_tangent(op, arguments, duals)};
  }
  RuleTape tape(results, duals);
  op.vjp(tape, arguments);
  if (is_pointwise) {
    if (const std::optional<Tensor> tangent = diagonal_tangent(tape, duals)) return {*tangent};
  }
  return transposed_tangents(tape, duals);
}

}  // namespace taper::detail
