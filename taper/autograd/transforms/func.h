#pragma once

// PyTorch's `torch.func`: functions that give the derivative of a function as another function.
// They nest in any order, also with `vmap`. See docs/transforms.md.
//
// Each differentiates with respect to the first argument, and passes any others on. Results have a
// history if gradients are on and they depend on a tensor that requires one.

#include <functional>
#include <utility>

#include "taper/autograd/derivatives.h"
#include "taper/autograd/transforms/vmap.h"
#include "taper/core/base/export.h"

TAPER_API_BEGIN

namespace taper {
namespace detail {

using UnaryFunction = std::function<Tensor(const Tensor&)>;

/// The gradients, and then the value.
Tensors gradients_and_value(const std::function<Tensor(const Tensors&)>& function,
                            const Tensors& inputs);
Tensor reverse_jacobian(const UnaryFunction& function, const Tensor& input);
Tensor forward_jacobian(const UnaryFunction& function, const Tensor& input, Randomness randomness);

}  // namespace detail

namespace func {

using taper::vmap;

/// For a function that returns one element: its gradient, which is a Tensor or Tensors as the first
/// argument is, and its value.
template <class Callable>
auto grad_and_value(Callable function) {
  return [function = std::move(function)]<class First>(const First& first, const auto&... rest) {
    Tensors results = detail::gradients_and_value(
        [&](const Tensors& x) { return function(detail::from_list<First>(x), rest...); },
        detail::as_list(first));
    const Tensor value = results.back();
    results.pop_back();
    return std::pair(detail::from_list<First>(results), value);
  };
}

/// The gradient alone. `vmap` of it gives per-sample gradients.
template <class Callable>
auto grad(Callable function) {
  return [both = grad_and_value(std::move(function))](const auto&... arguments) {
    return both(arguments...).first;
  };
}

/// The Jacobian of a function from a tensor to a tensor, with the sizes of the result followed by
/// those of the argument. Its cost grows with the result's elements.
template <class Callable>
auto jacrev(Callable function) {
  return [function = std::move(function)](const Tensor& first, const auto&... rest) {
    return detail::reverse_jacobian([&](const Tensor& x) { return function(x, rest...); }, first);
  };
}

/// The same by forward mode, whose cost grows with the argument's elements. It runs the function
/// under `vmap`, with that randomness.
template <class Callable>
auto jacfwd(Callable function, Randomness randomness = Randomness::Error) {
  return [function = std::move(function), randomness](const Tensor& first, const auto&... rest) {
    return detail::forward_jacobian([&](const Tensor& x) { return function(x, rest...); }, first,
                                    randomness);
  };
}

template <class Callable>
auto hessian(Callable function) {
  return jacrev(jacrev(std::move(function)));
}

/// The outputs, and their derivatives along `tangents`, by forward mode.
JvpResult jvp(const std::function<Tensors(const Tensors&)>& function, const Tensors& inputs,
              const Tensors& tangents);

struct VjpResult {
  Tensors outputs;
  /// Maps one weight per output to the inputs' gradients. It may be called any number of times.
  std::function<Tensors(const Tensors&)> pull_back;
};

VjpResult vjp(const std::function<Tensors(const Tensors&)>& function, const Tensors& inputs);

/// The Hessian of a function that returns one element, times `vectors`. The Hessian is not formed.
Tensors hvp(const std::function<Tensor(const Tensors&)>& function, const Tensors& inputs,
            const Tensors& vectors);
Tensor hvp(const std::function<Tensor(const Tensor&)>& function, const Tensor& input,
           const Tensor& vector);

}  // namespace func
}  // namespace taper

TAPER_API_END
