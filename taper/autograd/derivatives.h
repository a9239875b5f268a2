#pragma once

// Derivatives of whole functions, which may be compiled or be inside a compiled one. The inputs
// need not require gradients. The results have a history only with CreateGraph::Yes.

#include <functional>
#include <vector>

#include "taper/core/base/export.h"
#include "taper/core/tensor/tensor.h"

TAPER_API_BEGIN

namespace taper {

enum class CreateGraph : bool { No, Yes };

struct JvpResult {
  Tensors outputs;
  Tensors tangents;
};

/// The outputs, and their derivatives along `tangents`. It runs in forward mode.
JvpResult jvp(const std::function<Tensors(const Tensors&)>& function, const Tensors& inputs,
              const Tensors& tangents, CreateGraph create_graph = CreateGraph::No);

/// Entry `[o][i]` has the sizes of output `o` followed by those of input `i`. The backward
/// passes for an output's elements run together, under `vmap`.
std::vector<Tensors> jacobian(const std::function<Tensors(const Tensors&)>& function,
                              const Tensors& inputs, CreateGraph create_graph = CreateGraph::No);
Tensor jacobian(const std::function<Tensor(const Tensor&)>& function, const Tensor& input,
                CreateGraph create_graph = CreateGraph::No);

/// The Jacobian of the gradient of a function that returns one element.
std::vector<Tensors> hessian(const std::function<Tensor(const Tensors&)>& function,
                             const Tensors& inputs, CreateGraph create_graph = CreateGraph::No);
Tensor hessian(const std::function<Tensor(const Tensor&)>& function, const Tensor& input,
               CreateGraph create_graph = CreateGraph::No);

namespace detail {

/// The gradients of the inputs, for the gradient `weight` of the result.
Tensors vector_jacobian_product(const std::function<Tensor(const Tensors&)>& function,
                                const Tensors& inputs, const Tensor& weight,
                                CreateGraph create_graph);

}  // namespace detail
}  // namespace taper

TAPER_API_END
