#include "taper/autograd/derivatives.h"

#include "taper/autograd/grad.h"
#include "taper/core/base/fail.h"
#include "taper/ops/creation/creation.h"
#include "taper/ops/view/rearrange.h"
#include "taper/ops/view/views.h"

namespace taper {
namespace {

/// A variable of its own for each input, so that one tensor passed twice has two derivatives.
Tensors as_variables(const Tensors& inputs, CreateGraph create_graph) {
  Tensors variables;
  for (const Tensor& input : inputs) {
    const bool stays_connected = create_graph == CreateGraph::Yes && input.requires_grad();
    variables.push_back(stays_connected ? alias(input) : detach(input).requires_grad_());
  }
  return variables;
}

/// Like `grad`, but what does not depend on something has a derivative of zero.
Tensors pull_back(const Tensors& outputs, const Tensors& weights, const Tensors& variables,
                  CreateGraph create_graph) {
  GradOptions options{
      .retain_graph = true, .create_graph = create_graph == CreateGraph::Yes, .allow_unused = true};
  Tensors varying;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!outputs[i].requires_grad()) continue;
    varying.push_back(outputs[i]);
    options.grad_outputs.push_back(weights[i]);
  }
  Tensors gradients = grad(varying, variables, options);
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (!gradients[i].defined()) gradients[i] = zeros_like(variables[i]);
  }
  return gradients;
}

Tensors jacobians_of(const Tensor& output, const Tensors& variables, CreateGraph create_graph) {
  const DefaultDevice device(output.device());
  const int64_t count = output.numel().value();
  std::vector<Tensors> rows(variables.size());
  for (int64_t element = 0; element < count; ++element) {
    const Tensor one_hot =
        select_scatter(zeros({count}, output.dtype()), ones({}, output.dtype()), 0, element);
    const Tensors gradients =
        pull_back({output}, {view(one_hot, output.sizes())}, variables, create_graph);
    for (size_t i = 0; i < variables.size(); ++i) rows[i].push_back(gradients[i]);
  }
  Tensors jacobians;
  for (size_t i = 0; i < variables.size(); ++i) {
    Shape sizes = output.sizes();
    for (const SymInt& size : variables[i].sizes()) sizes.push_back(size);
    jacobians.push_back(count == 0 ? zeros(sizes, variables[i].dtype())
                                   : reshape(stack(rows[i]), sizes));
  }
  return jacobians;
}

}  // namespace

Tensors detail::vector_jacobian_product(const std::function<Tensor(const Tensors&)>& function,
                                        const Tensors& inputs, const Tensor& weight,
                                        CreateGraph create_graph) {
  const GradMode enabled(true);
  const Tensors variables = as_variables(inputs, create_graph);
  return pull_back({function(variables)}, {weight}, variables, create_graph);
}

JvpResult jvp(const std::function<Tensors(const Tensors&)>& function, const Tensors& inputs,
              const Tensors& tangents, CreateGraph create_graph) {
  if (tangents.size() != inputs.size()) {
    detail::fail<ValueError>("jvp: there are {} inputs, but {} tangents", inputs.size(),
                             tangents.size());
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (tangents[i].sizes() == inputs[i].sizes()) continue;
    detail::fail<ShapeError>("jvp: input {} has sizes {}, but its tangent has {}", i,
                             inputs[i].sizes(), tangents[i].sizes());
  }
  const GradMode enabled(true);
  const Tensors variables = as_variables(inputs, create_graph);
  JvpResult result{function(variables), {}};
  // The gradient is linear in the outputs' weights, so its derivative in them is the Jacobian
  // itself.
  Tensors weights;
  for (const Tensor& output : result.outputs) {
    const DefaultDevice device(output.device());
    weights.push_back(zeros(output.sizes(), detail::is_differentiable(output.dtype())
                                                ? output.dtype()
                                                : DType::Float32)
                          .requires_grad_());
  }
  result.tangents = pull_back(pull_back(result.outputs, weights, variables, CreateGraph::Yes),
                              tangents, weights, create_graph);
  if (create_graph == CreateGraph::No) {
    for (Tensor& output : result.outputs) output = detach(output);
    for (Tensor& tangent : result.tangents) tangent = detach(tangent);
  }
  return result;
}

std::vector<Tensors> jacobian(const std::function<Tensors(const Tensors&)>& function,
                              const Tensors& inputs, CreateGraph create_graph) {
  const GradMode enabled(true);
  const Tensors variables = as_variables(inputs, create_graph);
  std::vector<Tensors> jacobians;
  for (const Tensor& output : function(variables))
    jacobians.push_back(jacobians_of(output, variables, create_graph));
  return jacobians;
}

Tensor jacobian(const std::function<Tensor(const Tensor&)>& function, const Tensor& input,
                CreateGraph create_graph) {
  return jacobian([&](const Tensors& x) { return Tensors{function(x[0])}; }, Tensors{input},
                  create_graph)[0][0];
}

std::vector<Tensors> hessian(const std::function<Tensor(const Tensors&)>& function,
                             const Tensors& inputs, CreateGraph create_graph) {
  const auto gradient = [&](const Tensors& variables) {
    const Tensor value = function(variables);
    if (value.numel() != 1) {
      detail::fail<ShapeError>("hessian: the function must return one element, not sizes {}",
                               value.sizes());
    }
    return pull_back({value}, {Tensor()}, variables, CreateGraph::Yes);
  };
  return jacobian(gradient, inputs, create_graph);
}

Tensor hessian(const std::function<Tensor(const Tensor&)>& function, const Tensor& input,
               CreateGraph create_graph) {
  return hessian([&](const Tensors& x) { return function(x[0]); }, Tensors{input},
                 create_graph)[0][0];
}

}  // namespace taper
