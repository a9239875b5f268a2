#include "taper/core/tensor/tensor_impl.h"

#include <utility>

namespace taper::detail {

Storage::~Storage() {
  if (on_release) on_release();
}

namespace {

Tensor tensor_taking(TensorType& type, std::shared_ptr<Storage> storage) {
  // Every member initializes itself. Clearing the whole object first would take longer than that.
  auto impl = std::make_shared_for_overwrite<TensorImpl>();
  impl->type.dtype = type.dtype;
  for (SymInt& size : type.sizes) impl->type.sizes.push_back(std::move(size));
  for (SymInt& stride : type.strides) impl->type.strides.push_back(std::move(stride));
  impl->type.offset = std::move(type.offset);
  impl->type.device = storage->device;
  impl->type.is_conjugate = type.is_conjugate;
  impl->storage = std::move(storage);
  return Tensor(std::move(impl));
}

}  // namespace

Tensor make_tensor(TensorType type, std::shared_ptr<Storage> storage) {
  return tensor_taking(type, std::move(storage));
}

Tensor allocate_tensor(TensorType type) {
  auto storage = std::make_shared_for_overwrite<Storage>();
  storage->bytes = (type.offset + span(type)) * itemsize(type.dtype);
  storage->allocation = Allocation(static_cast<size_t>(storage->bytes.value()), type.device);
  storage->device = type.device;
  storage->data = storage->allocation.data();
  return tensor_taking(type, std::move(storage));
}

Tensor make_fake(TensorType type) {
  auto storage = std::make_shared<Storage>();
  storage->bytes = (type.offset + span(type)) * itemsize(type.dtype);
  storage->is_fake = true;
  storage->device = type.device;
  return make_tensor(std::move(type), std::move(storage));
}

Tensor shallow_alias(const Tensor& tensor) {
  const TensorImpl& source = tensor.impl();
  Tensor alias = make_tensor(source.type, source.storage);
  alias.handle()->interceptors = source.interceptors;
  alias.handle()->interceptor(Slot::Autograd) = nullptr;
  return alias;
}

}  // namespace taper::detail
