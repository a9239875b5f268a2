#pragma once

#include <atomic>
#include <optional>

#include "taper/compiler/aot/compile.h"
#include "taper/formats/pt2/exported.h"

namespace taper::detail::c {

/// A model's outputs, and its gradients for the inputs that require one, as one compiled function.
class Step {
 public:
  /// One for each output, or nothing to differentiate the sum of the first.
  using Seeds = std::optional<Tensors>;

  /// The model must outlive the step.
  Step(const ExportedModule& model, const std::string& label);

  /// The outputs, and then for each input its gradient or an undefined tensor.
  Tensors operator()(const Tensors& inputs, const Seeds& seeds);

  /// Call this when the model has moved, which replaces its buffers.
  void find_buffers() { buffers_ = non_parameters_of(model_); }

 private:
  const ExportedModule& model_;
  Tensors buffers_;
  Compiled<Tensors(const Tensors&, const Seeds&)> compiled_;
  std::atomic<bool> runs_eagerly_ = false;
};

}  // namespace taper::detail::c
