#include "taper/autograd/gradcheck.h"

#include <algorithm>
#include <cmath>

#include "taper/autograd/grad.h"
#include "taper/core/base/fail.h"
#include "taper/core/tensor/tensor_impl.h"
#include "taper/ops/view/copy.h"

namespace taper {
namespace {

using detail::fail;
using Values = std::vector<double>;

/// A new tensor with the sizes, dtype and order of dimensions of `model`.
Tensor filled_like(const Tensor& model, Values values) {
  const Tensor result = detail::allocate_tensor(
      on_device(type_like(detail::type_of(model), model.dtype()), Device::Cpu));
  return copy_(result, from_blob(values.data(), model.sizes())).to(model.device());
}

/// Row `i` holds the derivatives of the output's element `i` with respect to the input's elements.
std::vector<Values> autograd_jacobian(const Tensor& output, const Tensor& input) {
  const int64_t count = output.numel().value();
  std::vector<Values> rows(count, Values(input.numel().value()));
  for (int64_t i = 0; i < count && output.requires_grad(); ++i) {
    Values one_hot(count);
    one_hot[i] = 1;
    const Tensor row = grad(output, input,
                            {.grad_outputs = {filled_like(output, one_hot)},
                             .retain_graph = true,
                             .allow_unused = true});
    if (row.defined()) rows[i] = row.to_vector<double>();
  }
  return rows;
}

std::vector<Values> evaluate_shifted(const TensorFunction& function, Tensors inputs, size_t which,
                                     size_t element, double shift) {
  Values values = inputs[which].to_vector<double>();
  values[element] += shift;
  inputs[which] = filled_like(inputs[which], std::move(values)).requires_grad_();
  std::vector<Values> outputs;
  for (const Tensor& output : function(inputs)) outputs.push_back(output.to_vector<double>());
  return outputs;
}

void check_input(const TensorFunction& function, const Tensors& inputs, size_t which,
                 const GradcheckOptions& options) {
  const Tensors outputs = function(inputs);
  std::vector<std::vector<Values>> jacobians;
  for (const Tensor& output : outputs) {
    jacobians.push_back(is_floating(output.dtype()) ? autograd_jacobian(output, inputs[which])
                                                    : std::vector<Values>());
  }
  for (int64_t element = 0; element < inputs[which].numel(); ++element) {
    const std::vector<Values> above =
        evaluate_shifted(function, inputs, which, element, options.eps);
    const std::vector<Values> below =
        evaluate_shifted(function, inputs, which, element, -options.eps);
    for (size_t output = 0; output < outputs.size(); ++output) {
      for (size_t i = 0; i < jacobians[output].size(); ++i) {
        // A constant infinity, as in a masked score, has no slope.
        const double rise =
            above[output][i] == below[output][i] ? 0 : above[output][i] - below[output][i];
        const double expected = rise / (2 * options.eps);
        const double actual = jacobians[output][i][element];
        if (std::abs(actual - expected) <= options.atol + (options.rtol * std::abs(expected)))
          continue;
        fail<AutogradError>(
            "gradcheck: the derivative of element {} of output {} with respect to element {} of "
            "input {} is {}, but finite differences give {}",
            i, output, element, which, actual, expected);
      }
    }
  }
}

}  // namespace

void gradcheck(const TensorFunction& function, const Tensors& inputs,
               const GradcheckOptions& options) {
  if (std::none_of(inputs.begin(), inputs.end(), std::mem_fn(&Tensor::requires_grad))) {
    fail<ValueError>("gradcheck: no input requires a gradient");
  }
  const GradMode enabled(true);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].requires_grad()) continue;
    if (inputs[i].dtype() != DType::Float64) {
      fail<DTypeError>("gradcheck: input {} is {}, but finite differences need float64", i,
                       inputs[i].dtype());
    }
    check_input(function, inputs, i, options);
  }
}

void gradgradcheck(const TensorFunction& function, const Tensors& inputs,
                   const GradcheckOptions& options) {
  const GradMode enabled(true);
  const auto differentiable = [](Tensors tensors) {
    std::erase_if(tensors, [](const Tensor& tensor) { return !tensor.requires_grad(); });
    return tensors;
  };
  Tensors extended = inputs;
  for (const Tensor& output : differentiable(function(inputs))) {
    // Irregular but repeatable, and without disturbing the random generator.
    Values weights(output.numel().value());
    for (size_t i = 0; i < weights.size(); ++i)
      weights[i] = std::sin(static_cast<double>(extended.size() + (3 * i)));
    extended.push_back(to(filled_like(output, weights), DType::Float64).requires_grad_());
  }
  const auto gradients = [&](const Tensors& all) {
    const Tensors primals(all.begin(), all.begin() + std::ssize(inputs));
    Tensors grads = grad(differentiable(function(primals)), differentiable(primals),
                         {.grad_outputs = Tensors(all.begin() + std::ssize(inputs), all.end()),
                          .create_graph = true,
                          .allow_unused = true});
    std::erase_if(grads, [](const Tensor& tensor) { return !tensor.defined(); });
    return grads;
  };
  gradcheck(gradients, extended, options);
}

}  // namespace taper
