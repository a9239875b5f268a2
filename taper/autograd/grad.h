#pragma once

#include "taper/core/base/export.h"
#include "taper/core/tensor/grad_mode.h"
#include "taper/core/tensor/tensor.h"

TAPER_API_BEGIN

namespace taper {

struct GradOptions {
  /// One gradient per output. May be left out, or undefined, for outputs of one element.
  Tensors grad_outputs;
  /// Keeps saved tensors for another backward pass. Defaults to `create_graph`.
  std::optional<bool> retain_graph;
  /// Gives the gradients a history, so that they can be differentiated again.
  bool create_graph = false;
  /// Returns an undefined tensor, instead of throwing, for an input that no output depends on.
  bool allow_unused = false;
};

/// The gradient of the outputs with respect to each input. No tensor's `grad()` changes.
Tensors grad(const Tensors& outputs, const Tensors& inputs, const GradOptions& options = {});
Tensor grad(const Tensor& output, const Tensor& input, const GradOptions& options = {});

/// Adds the outputs' gradients to the `grad()` of every leaf that they depend on.
void backward(const Tensors& outputs, const Tensors& grad_outputs = {},
              const BackwardOptions& options = {});

}  // namespace taper

TAPER_API_END
