#include "taper/autograd/saved_tensor.h"

#include "taper/autograd/history.h"
#include "taper/core/base/fail.h"
#include "taper/core/base/trace_context.h"
#include "taper/core/tensor/grad_mode.h"
#include "taper/core/tensor/subclass_state.h"
#include "taper/ops/view/copy.h"

namespace taper::detail {

const SavedValueKeeper*& current_saved_value_keeper() { return trace_context.saved_value_keeper; }

SavedTensor::SavedTensor(const Tensor& tensor, const Edge* own_result) {
  if (!tensor.defined()) return;
  if (own_result != nullptr) {
    own_node_ = own_result->node;
    edge_.result = own_result->result;
  } else {
    edge_ = history(tensor);
  }
  Tensor value = shallow_alias(tensor);
  // An override sees the user's calls, not those of gradient rules.
  value.impl().interceptor(Slot::Override) = nullptr;
  if (value.impl().storage.get() == dispatch_state().overwritten) value = clone(value);
  if (const SavedValueKeeper* keeper = current_saved_value_keeper()) recover_ = (*keeper)(value);
  if (recover_) return;
  version_ = version_of(value);
  value_ = std::move(value);
}

Tensor SavedTensor::unpack(std::string_view saver) const {
  if (is_released_) {
    fail<AutogradError>(
        "the tensors that {} saved were freed by an earlier backward pass. To go through a graph "
        "a second time, set retain_graph the first time.",
        saver);
  }
  if (value_.defined() && version_of(value_) != version_) {
    fail<AutogradError>(
        "a tensor {} that {} saved for its gradient has been modified by an in-place operation: it "
        "is at version {}, not {}. Change a clone() of it instead.",
        to_string(type_of(value_)), saver, version_of(value_), version_);
  }
  Tensor value = recover_ ? recover_() : value_;
  const Edge edge{edge_ ? edge_.node : own_node_.lock(), edge_.result};
  if (!is_grad_enabled() || !edge) return value;
  Tensor with_history = shallow_alias(value);
  set_history(with_history, edge);
  return with_history;
}

void SavedTensor::release() {
  const bool held_something = is_released_ || value_.defined() || recover_;
  *this = {};
  is_released_ = held_something;
}

}  // namespace taper::detail
