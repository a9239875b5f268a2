#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "taper/backends/lazy/engine.h"
#include "taper/compiler/trace/functional_view.h"

namespace taper::detail::lazy {

/// What the lazy device keeps for one storage. Its tensors carry nothing but their layouts, so any
/// alias is as good as another.
struct Contents {
  explicit Contents(const TensorType& layout)
      : present(std::make_shared<FunctionalStorage>(layout)) {}

  /// Whether the pending step has made or written it.
  bool has_changed() const { return first_value.defined() && (!buffer || present->writes != 0); }

  /// How a tensor of `type` derives from the storage: through the views that made one in this
  /// step, or else by its layout alone. The result is valid until the next call.
  FunctionalView& view_for(const TensorType& type);
  void remember(const TensorType& type, FunctionalView view);

  /// Forgets the values of the pending step.
  void leave_step();

  /// It has a value only while the storage takes part in the pending step.
  std::shared_ptr<FunctionalStorage> present;
  /// The value that it had when it joined that step: an input, or the result that made it.
  Tensor first_value;
  /// Its last value before the step's first node that may fail, for rolling back.
  Tensor value_before_checks;
  bool has_grown = false;

  /// The elements before the pending step, and the engine that holds them.
  std::shared_ptr<Buffer> buffer;
  std::weak_ptr<Engine> engine;
  /// The error of the step that should have computed them.
  std::shared_ptr<const std::string> failure;

 private:
  std::vector<std::pair<TensorType, FunctionalView>> views_;
};

/// Throws DeviceError if a step has failed to compute the tensor.
std::shared_ptr<Contents> contents_of(const Tensor& tensor);

/// A lazy tensor that fills a new storage, whose layout is that of `contents`.
Tensor make_lazy_tensor(std::shared_ptr<Contents> contents);

}  // namespace taper::detail::lazy
