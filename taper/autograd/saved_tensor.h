#pragma once

#include <functional>
#include <optional>

#include "taper/autograd/grad_node.h"
#include "taper/core/base/export.h"

namespace taper::detail {

/// Takes over the values that this thread saves for backward: given one, it returns how to get it
/// back, or an empty function to have it saved as usual. Set it with a ScopedValue.
using SavedValueKeeper = std::function<std::function<Tensor()>(const Tensor& value)>;
TAPER_API const SavedValueKeeper*& current_saved_value_keeper();

/// A tensor that a node keeps for its backward pass.
class SavedTensor {
 public:
  SavedTensor() = default;
  /// If the tensor is a result of the node that saves it, `own_result` tells which. That avoids a
  /// reference cycle.
  TAPER_API explicit SavedTensor(const Tensor& tensor, const Edge* own_result = nullptr);

  /// The value, with its history if gradients are enabled. Throws AutogradError, naming `saver`, if
  /// it has been freed or modified.
  TAPER_API Tensor unpack(std::string_view saver) const;

  TAPER_API void release();

 private:
  Tensor value_;
  std::function<Tensor()> recover_;
  uint64_t version_ = 0;
  Edge edge_;
  std::weak_ptr<GradNode> own_node_;
  bool is_released_ = false;
};

}  // namespace taper::detail
