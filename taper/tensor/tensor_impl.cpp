#include "taper/tensor/tensor_impl.h"

#include <utility>

namespace taper::detail {

Storage::~Storage() {
  if (on_release) on_release();
}

Tensor make_tensor(TensorType type, std::shared_ptr<Storage> storage) {
  return Tensor(std::make_shared<TensorImpl>(std::move(type), std::move(storage)));
}

Tensor allocate_tensor(TensorType type) {
  auto storage = std::make_shared<Storage>();
  storage->bytes = (type.offset + span(type)) * itemsize(type.dtype);
  storage->allocation = Allocation(static_cast<size_t>(storage->bytes.value()));
  storage->data = storage->allocation.data();
  return make_tensor(std::move(type), std::move(storage));
}

Tensor make_fake(TensorType type) {
  auto storage = std::make_shared<Storage>();
  storage->bytes = (type.offset + span(type)) * itemsize(type.dtype);
  storage->is_fake = true;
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
