#include "taper/autograd/transforms/func.h"

#include "taper/autograd/transforms/pullback.h"
#include "taper/ops/support.h"

namespace taper {
namespace detail {

Tensors gradients_and_value(const std::function<Tensor(const Tensors&)>& function,
                            const Tensors& inputs) {
  const Pullback call([&](const Tensors& x) { return Tensors{function(x)}; }, inputs, {});
  Tensors results = call.gradients("grad");
  results.push_back(call.outputs().front());
  return results;
}

Tensor reverse_jacobian(const UnaryFunction& function, const Tensor& input) {
  return Pullback([&](const Tensors& x) { return Tensors{function(x[0])}; }, {input}, {})
      .jacobians()[0][0];
}

Tensor forward_jacobian(const UnaryFunction& function, const Tensor& input, Randomness randomness) {
  const auto column = [&](const std::vector<Tensors>& tangents) {
    return func::jvp([&](const Tensors& x) { return Tensors{function(x[0])}; }, {input},
                     tangents.front())
        .tangents;
  };
  const Tensor columns = run_vmap(column, {{basis_rows(input, 0, input.numel())}},
                                  {.out_dims = {-1}, .randomness = randomness})[0];
  return reshape(contiguous(columns),
                 joined(sizes_between(columns, 0, columns.dim() - 1), input.sizes()));
}

}  // namespace detail

namespace func {

JvpResult jvp(const std::function<Tensors(const Tensors&)>& function, const Tensors& inputs,
              const Tensors& tangents) {
  return detail::run_jvp(function, inputs, tangents, {});
}

VjpResult vjp(const std::function<Tensors(const Tensors&)>& function, const Tensors& inputs) {
  const detail::Pullback call(function, inputs, {});
  return {call.outputs(), call};
}

Tensors hvp(const std::function<Tensor(const Tensors&)>& function, const Tensors& inputs,
            const Tensors& vectors) {
  // The Hessian is symmetric, so a second backward pass gives the product, also through compiled
  // code.
  const auto gradients = [&](const Tensors& x) { return grad(function)(x); };
  return detail::Pullback(gradients, inputs, {})(vectors);
}

Tensor hvp(const std::function<Tensor(const Tensor&)>& function, const Tensor& input,
           const Tensor& vector) {
  return hvp([&](const Tensors& x) { return function(x[0]); }, Tensors{input}, Tensors{vector})[0];
}

}  // namespace func
}  // namespace taper
