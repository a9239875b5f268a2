#include "taper/autograd/function.h"

#include <algorithm>

#include "taper/autograd/history.h"
#include "taper/autograd/parameter_substitution.h"
#include "taper/autograd/saved_tensor.h"
#include "taper/autograd/transforms/level.h"
#include "taper/core/base/fail.h"
#include "taper/core/tensor/capture.h"
#include "taper/core/tensor/grad_mode.h"
#include "taper/core/tensor/subclass_state.h"
#include "taper/ops/creation/creation.h"
#include "taper/ops/view/views.h"

namespace taper {
namespace detail {
namespace {

class FunctionNode final : public GradNode {
 public:
  explicit FunctionNode(std::shared_ptr<Function> function) : function_(std::move(function)) {}

  std::string_view name() const override { return function_->name(); }

  Results backward(const Results& grads, std::span<const bool> needed) override {
    BackwardContext context{{}, {needed.begin(), needed.end()}};
    for (const SavedTensor& tensor : saved) context.saved.push_back(tensor.unpack(name()));
    Tensors complete(grads.begin(), grads.end());
    for (size_t i = 0; i < complete.size(); ++i) {
      if (!complete[i].defined()) complete[i] = zeros(results[i].type.sizes, results[i].type.dtype);
    }
    const Tensors gradients = function_->backward(context, complete);
    if (gradients.size() != inputs.size()) {
      fail<AutogradError>("{} has {} inputs, but its backward returned {} gradients", name(),
                          inputs.size(), gradients.size());
    }
    return {gradients.begin(), gradients.end()};
  }

  void release() override {
    for (SavedTensor& tensor : saved) tensor.release();
  }

  std::vector<SavedTensor> saved;

 private:
  std::shared_ptr<Function> function_;
};

std::optional<size_t> position_of(const Tensor& tensor, const Tensors& list) {
  const auto found = std::find_if(list.begin(), list.end(),
                                  [&](const Tensor& item) { return item.is_same(tensor); });
  return found != list.end() ? std::optional<size_t>(found - list.begin()) : std::nullopt;
}

void check_outputs(const Function& function, const ForwardContext& context, const Tensors& inputs,
                   const Tensors& outputs) {
  if (const auto missing = position_of({}, outputs)) {
    fail<AutogradError>("output {} of {} is an undefined tensor", *missing, function.name());
  }
  for (const Tensor& tensor : context.dirty) {
    if (!position_of(tensor, inputs) || !position_of(tensor, outputs)) {
      fail<AutogradError>("{} marks a tensor dirty that is not both an input and an output",
                          function.name());
    }
  }
}

/// A tensor of its own for an output, so that giving it a history changes no other.
Tensor separate(const Tensor& output, const Tensors& inputs) {
  const NoGrad no_grad;
  Tensor result = position_of(output, inputs) ? view_as(output, output) : shallow_alias(output);
  const auto source = std::find_if(inputs.begin(), inputs.end(), [&](const Tensor& input) {
    return input.defined() && share_elements(input, output);
  });
  if (source != inputs.end()) {
    result.impl().base = source->impl().base.defined() ? source->impl().base : resolve(*source);
    result.impl().view_origin = ViewOrigin::NoGrad;
  }
  return result;
}

}  // namespace
}  // namespace detail

Tensors Function::run(std::unique_ptr<Function> function, const Tensors& given) {
  using namespace detail;  // NOLINT(google-build-using-namespace)
  const std::shared_ptr<Function> shared = std::move(function);
  const std::optional<Tensors> substitutes = ParameterSubstitution::in_place_of(given);
  const Tensors& inputs = substitutes ? *substitutes : given;
  Edges edges;
  for (const Tensor& input : inputs)
    edges.push_back(is_grad_enabled() && input.defined() ? history(input) : Edge());
  ForwardContext context;
  const Tensors outputs = [&] {
    if (Level* level = Level::innermost()) return level->run_forward(shared, context, inputs);
    const NoGrad no_grad;
    return shared->forward(context, inputs);
  }();
  check_outputs(*shared, context, inputs, outputs);

  Tensors results;
  for (const Tensor& output : outputs)
    results.push_back(position_of(output, context.dirty) ? output : separate(output, inputs));
  if (std::none_of(edges.begin(), edges.end(),
                   [](const Edge& edge) { return edge.node != nullptr; }))
    return results;

  const auto node = make_grad_node<FunctionNode>(shared);
  node->inputs = std::move(edges);
  Edges own;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Edge edge = add_result(node, type_of(results[i]));
    const bool is_differentiable = detail::is_differentiable(results[i].dtype()) &&
                                   !position_of(outputs[i], context.non_differentiable);
    own.push_back(is_differentiable ? edge : Edge());
    if (!is_differentiable) continue;
    if (position_of(outputs[i], context.dirty)) {
      check_writable(results[i]);
      record_write(results[i], edge);
    } else {
      if (results[i].impl().base.defined())
        results[i].impl().view_origin = ViewOrigin::CustomFunction;
      set_history(results[i], edge);
    }
  }
  for (const Tensor& tensor : context.saved) {
    const bool is_unchanged_input =
        position_of(tensor, inputs) && !position_of(tensor, context.dirty);
    const std::optional<size_t> output =
        is_unchanged_input ? std::nullopt : position_of(tensor, outputs);
    node->saved.emplace_back(tensor, output ? &own[*output] : nullptr);
  }
  return results;
}

}  // namespace taper
