#include "taper/autograd/transforms/dual_level.h"

#include <algorithm>

#include "taper/autograd/history.h"
#include "taper/autograd/transforms/tangent.h"
#include "taper/core/tensor/grad_mode.h"
#include "taper/ops/creation/creation.h"
#include "taper/ops/support.h"

namespace taper::detail {
namespace {

/// The history of an input, which passes gradients on to the tensor that it was made of.
class DualInputNode final : public GradNode {
 public:
  std::string_view name() const override { return "jvp"; }
  Results backward(const Results& grads, std::span<const bool> /*needed*/) override {
    return grads;
  }
};

/// What a Function was given and gave, while the call lasts.
struct PrimalCall {
  Tensors inputs;
  Tensors outputs;
  ForwardContext context;
};

/// Another Function as it is, with a record of its call.
class WatchedFunction final : public Function {
 public:
  WatchedFunction(std::shared_ptr<Function> function, PrimalCall& call)
      : function_(std::move(function)), call_(&call) {}

  std::string_view name() const override { return function_->name(); }

  Tensors forward(ForwardContext& context, const Tensors& inputs) override {
    Tensors outputs = function_->forward(context, inputs);
    *call_ = {inputs, outputs, context};
    return outputs;
  }

  Tensors backward(const BackwardContext& context, const Tensors& grads) const override {
    return function_->backward(context, grads);
  }

 private:
  std::shared_ptr<Function> function_;
  PrimalCall* call_;
};

/// The tangents of a Function's `outputs`, by the transpose of its backward pass.
Tensors function_tangents(const Function& function, const ForwardContext& context,
                          const Tensors& outputs, const Tensors& tangents) {
  BackwardContext backward{.saved = context.saved};
  for (const Tensor& tangent : tangents) backward.needs_input_grad.push_back(tangent.defined());
  if (std::ranges::none_of(tangents, &Tensor::defined)) return Tensors(outputs.size());
  const Tensors varying =
      replaced(outputs, context.non_differentiable, Tensors(context.non_differentiable.size()));
  const auto pull_back = [&](Tensors grads) {
    for (size_t i = 0; i < grads.size(); ++i) {
      if (!grads[i].defined()) grads[i] = zeros(outputs[i].sizes(), outputs[i].dtype());
    }
    Tensors gradients = function.backward(backward, grads);
    if (gradients.size() != tangents.size()) {
      fail<AutogradError>("{} has {} inputs, but its backward returned {} gradients",
                          function.name(), tangents.size(), gradients.size());
    }
    for (size_t i = 0; i < gradients.size(); ++i) {
      if (!tangents[i].defined() || !gradients[i].defined() || gradients[i].requires_grad())
        continue;
      fail<AutogradError>(
          "forward mode differentiates the backward of {}, but its gradient {} has no history. "
          "Compute it with operators, or return an undefined tensor if none flows.",
          function.name(), i);
    }
    return gradients;
  };
  return transpose_at(pull_back, varying, tangents, context.saved);
}

}  // namespace

Tensor DualLevel::enter(const Tensor& x, const Tensor& tangent, size_t position) const {
  if (!is_differentiable(x.dtype()))
    fail<DTypeError>("jvp: input {} is {}, which has no tangents", position, x.dtype());
  if (!expect_equal(tangent.sizes(), x.sizes())) {
    fail<ShapeError>("jvp: input {} has sizes {}, but its tangent has {}", position, x.sizes(),
                     tangent.sizes());
  }
  // A tensor of its own, so that one which is passed twice or captured too has two tangents.
  const GradMode enabled(true);
  // The tangent is copied, since it may be `x` or another tensor that the function changes.
  Tensor dual = wrap(alias(x), converted(tangent, x.dtype(), true, {}));
  if (const Edge edge = history(x)) {
    const auto node = make_grad_node<DualInputNode>();
    node->inputs = {edge};
    set_history(dual, add_result(node, type_of(dual)));
  }
  return dual;
}

Tensor DualLevel::tangent_of(const Tensor& x) const {
  const DefaultDevice device(x.device());
  const Tensor tangent = read_tangent(x);
  if (tangent.defined()) return may_overlap_itself(type_of(tangent)) ? clone(tangent) : tangent;
  return zeros(x.sizes(), is_differentiable(x.dtype()) ? x.dtype() : DType::Float32);
}

bool DualLevel::carries_tangents() const {
  return is_grad_enabled() || under_no_grad_ == UnderNoGrad::Continues ||
         backward_depth() > backward_depth_;
}

Tensor DualLevel::wrap(const Tensor& primal, const Tensor& tangent) const {
  if (!primal.defined() || !is_differentiable(primal.dtype())) return primal;
  const TensorType& type = type_of(primal);
  return make_wrapper(primal, type, {}, std::make_shared<Tangent>(type, tangent));
}

Tensor DualLevel::read_tangent(const Tensor& x) const {
  return owns(x) ? LevelWrapper::of(x)->tangent->read() : Tensor();
}

Duals DualLevel::duals_among(Arguments arguments) const {
  Duals duals;
  if (!carries_tangents()) return duals;
  for_each_tensor(arguments, [&](const Tensor& x) {
    const Tensor tangent = read_tangent(x);
    if (!tangent.defined()) return;
    duals.primals.push_back(unwrap(x));
    duals.tangents.push_back(tangent);
  });
  return duals;
}

Tensors DualLevel::flatten(const Tensors& tensors) const {
  Tensors flat;
  for (const Tensor& x : tensors) {
    flat.push_back(unwrap(x));
    if (is_differentiable(x.dtype())) flat.push_back(tangent_of(x));
  }
  return flat;
}

Tensors DualLevel::unflatten(const Tensors& flat) const {
  Tensors tensors;
  for (auto next = flat.begin(); next != flat.end();) {
    const Tensor& primal = *next++;
    tensors.push_back(is_differentiable(primal.dtype()) ? wrap(primal, *next++) : primal);
  }
  return tensors;
}

// A body's tangent need not be the one that the composite's own gradient rule implies.
bool DualLevel::keeps(const Operator& op, Arguments /*arguments*/) const {
  return op.vjp != nullptr && !op.schema.may_return_alias();
}

void DualLevel::write_tangent(const Tensor& target, const Tensor& tangent) const {
  if (!carries_tangents() || !is_differentiable(target.dtype())) return;
  if (owns(target)) {
    LevelWrapper::of(target)->tangent->write(tangent.defined() ? conform(tangent, unwrap(target))
                                                               : tangent);
  } else if (tangent.defined()) {
    fail<AutogradError>(
        "inside jvp, a value with a tangent cannot be written to a tensor from outside. Write to "
        "a clone(), or detach() the value.");
  }
}

Tensor DualLevel::run_view(const Operator& op, Arguments arguments, Arguments primals) const {
  const Tensor& source = arguments[0].tensor();
  Tensor primal = dispatch(op, primals).front();
  if (!is_differentiable(primal.dtype())) return primal;
  const TensorType& type = type_of(primal);
  auto tangent =
      op.detaches || !carries_tangents()
          ? std::make_shared<Tangent>(type, Tensor())
          : std::make_shared<Tangent>(type, LevelWrapper::of(source)->tangent, op, arguments);
  return make_wrapper(primal, type, source.impl().storage, std::move(tangent));
}

Results DualLevel::intercept(const Operator& op, Arguments arguments) {
  const bool is_view = op.form == Form::View;
  if ((is_view || op.form == Form::Mutation) && !owns_any(arguments))
    return dispatch(op, arguments);
  const InnerCalls inner(*this, arguments);
  const ArgumentList primals = map_tensors(arguments, [&](const Tensor& x) { return unwrap(x); });
  if (is_view) return {run_view(op, arguments, primals)};
  if (op.form == Form::Mutation) {
    const Tensor& target = arguments[0].tensor();
    if (op.traits.kind != OpKind::Write) {
      change_layout(op, arguments);
      return {target};
    }
    const auto* value = arguments[1].get_if<Tensor>();
    write_tangent(target, value != nullptr ? read_tangent(*value) : Tensor());
    if (owns(target)) {
      dispatch(op, primals);
      ++target.impl().storage->version;
    } else {
      // Its history is the wrappers', which has seen this write.
      redispatch(Slot::Autograd, op, primals);
    }
    return {target};
  }
  Results results = dispatch(op, primals);
  const Results tangents = push_forward(op, primals, results, duals_among(arguments));
  for (size_t i = 0; i < results.size(); ++i) results[i] = wrap(results[i], tangents[i]);
  return results;
}

Tensors DualLevel::run_forward(const std::shared_ptr<Function>& function, ForwardContext& context,
                               const Tensors& inputs) {
  const Outside outside(*this);
  Tensors primals;
  Tensors tangents;
  for (const Tensor& x : inputs) {
    primals.push_back(unwrap(x));
    tangents.push_back(carries_tangents() ? read_tangent(x) : Tensor());
  }
  PrimalCall call;
  const Tensors results = Function::apply(WatchedFunction(function, call), primals);
  const auto in_terms_of = [&](const Tensors& given, const Tensors& made) {
    // An input that is also returned stays the input.
    Tensors from = call.inputs;
    Tensors to = given;
    from.insert(from.end(), call.outputs.begin(), call.outputs.end());
    to.insert(to.end(), made.begin(), made.end());
    return ForwardContext{
        .saved = replaced(call.context.saved, from, to),
        .dirty = replaced(call.context.dirty, from, to),
        .non_differentiable = replaced(call.context.non_differentiable, call.outputs, made)};
  };
  const ForwardContext lower = in_terms_of(primals, results);
  const Tensors pushed = function_tangents(*function, lower, results, tangents);
  Tensors outputs = replaced(results, lower.dirty, replaced(lower.dirty, primals, inputs));
  for (size_t i = 0; i < outputs.size(); ++i) {
    const auto is_result = [&](const Tensor& x) { return x.is_same(results[i]); };
    if (std::ranges::any_of(lower.dirty, is_result)) {
      write_tangent(outputs[i], pushed[i]);
    } else {
      outputs[i] = wrap(results[i], pushed[i]);
    }
  }
  context = in_terms_of(inputs, outputs);
  return outputs;
}

}  // namespace taper::detail
