#include "taper/backends/lazy/contents.h"

#include "taper/core/base/fail.h"

namespace taper::detail::lazy {

FunctionalView& Contents::view_for(const TensorType& type) {
  for (auto known = views_.rbegin(); known != views_.rend(); ++known) {
    if (identical(known->first, type)) return known->second;
  }
  remember(type, {present, type});
  return views_.back().second;
}

void Contents::remember(const TensorType& type, FunctionalView view) {
  constexpr size_t most_views = 64;
  if (views_.size() == most_views) views_.erase(views_.begin(), views_.begin() + (most_views / 2));
  views_.emplace_back(type, std::move(view));
}

void Contents::leave_step() {
  views_.clear();
  first_value = value_before_checks = present->value = {};
  present->writes = 0;
  has_grown = false;
}

std::shared_ptr<Contents> contents_of(const Tensor& tensor) {
  auto contents = std::static_pointer_cast<Contents>(tensor.impl().storage->on_device);
  if (contents->failure != nullptr) {
    fail<DeviceError>("a lazy tensor {} has no values, as its step failed: {}",
                      to_string(type_of(tensor)), *contents->failure);
  }
  return contents;
}

Tensor make_lazy_tensor(std::shared_ptr<Contents> contents) {
  const TensorType& layout = contents->present->layout;
  auto storage = std::make_shared<Storage>();
  storage->bytes = numel(layout.sizes) * itemsize(layout.dtype);
  storage->device = Device::Lazy;
  storage->on_device = std::move(contents);
  return make_tensor(layout, std::move(storage));
}

}  // namespace taper::detail::lazy
