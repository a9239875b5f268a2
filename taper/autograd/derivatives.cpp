#include "taper/autograd/derivatives.h"

#include "taper/autograd/transforms/pullback.h"
#include "taper/core/tensor/grad_mode.h"

namespace taper {

using detail::Pullback;

Tensors detail::vector_jacobian_product(const std::function<Tensor(const Tensors&)>& function,
                                        const Tensors& inputs, const Tensor& weight,
                                        CreateGraph create_graph) {
  const GradMode mode(create_graph == CreateGraph::Yes);
  const auto on_lists = [&](const Tensors& x) { return Tensors{function(x)}; };
  return Pullback(on_lists, inputs, create_graph)({weight});
}

JvpResult jvp(const std::function<Tensors(const Tensors&)>& function, const Tensors& inputs,
              const Tensors& tangents, CreateGraph create_graph) {
  return detail::run_jvp(function, inputs, tangents, create_graph);
}

std::vector<Tensors> jacobian(const std::function<Tensors(const Tensors&)>& function,
                              const Tensors& inputs, CreateGraph create_graph) {
  return Pullback(function, inputs, create_graph).jacobians();
}

Tensor jacobian(const std::function<Tensor(const Tensor&)>& function, const Tensor& input,
                CreateGraph create_graph) {
  return jacobian([&](const Tensors& x) { return Tensors{function(x[0])}; }, Tensors{input},
                  create_graph)[0][0];
}

std::vector<Tensors> hessian(const std::function<Tensor(const Tensors&)>& function,
                             const Tensors& inputs, CreateGraph create_graph) {
  const auto value = [&](const Tensors& x) { return Tensors{function(x)}; };
  const auto gradient = [&](const Tensors& x) {
    return Pullback(value, x, CreateGraph::Yes).gradients("hessian");
  };
  return jacobian(gradient, inputs, create_graph);
}

Tensor hessian(const std::function<Tensor(const Tensor&)>& function, const Tensor& input,
               CreateGraph create_graph) {
  return hessian([&](const Tensors& x) { return function(x[0]); }, Tensors{input},
                 create_graph)[0][0];
}

}  // namespace taper
