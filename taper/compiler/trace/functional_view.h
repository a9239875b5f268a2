#pragma once

#include <vector>

#include "taper/compiler/trace/functionalizer.h"

namespace taper::detail {

/// How a functional tensor's value derives from its storage's value, as PyTorch's ViewMeta: a
/// layout in the storage, then a chain of views. The layout alone would always do. The chain keeps
/// graphs in the terms that the user wrote, and lets a write go back through each view's scatter.
class FunctionalView {
 public:
  FunctionalView(std::shared_ptr<FunctionalStorage> storage, TensorType anchor)
      : storage_(std::move(storage)), anchor_(std::move(anchor)) {}

  /// This view followed by a view operator whose result has `type`.
  FunctionalView then(const Operator& op, Arguments arguments, const TensorType& type) const;

  Tensor read();
  /// `type` is the wrapper's own.
  void write(const Tensor& value, const TensorType& type);

  const std::shared_ptr<FunctionalStorage>& storage() const { return storage_; }

 private:
  struct Step {
    const Operator* op;
    ArgumentList arguments;  // The first is left out, so that no wrapper is kept alive.

    ArgumentList arguments_on(const Tensor& value) const;
    Tensor apply(const Tensor& value) const;
  };

  std::shared_ptr<FunctionalStorage> storage_;
  TensorType anchor_;
  std::vector<Step> steps_;
  Tensor value_;
  uint64_t value_is_after_ = 0;  // How many writes `value_` has seen.
};

/// `name_copy`: the view's elements in memory of their own.
const Operator& copy_form_of(const Operator& view);

/// Appends zeros until the storage's value covers `bytes`.
void grow(FunctionalStorage& storage, const SymInt& bytes);

}  // namespace taper::detail
