#include "taper/nn/attribute.h"

#include "taper/compiler/trace/modules.h"
#include "taper/core/base/fail.h"

namespace taper::nn {

using detail::fail;

Attribute::Attribute(const detail::Place& place)
    : content_(fmt::format("the module attribute \"{}\"", place.name()), {}), place_(place) {}

const Tensor& Attribute::operator*() const {
  const Tensor& tensor = content_.get().tensor;
  if (detail::is_tracing()) detail::note_attribute(tensor, place_.path());
  return tensor;
}

const Attribute& Attribute::operator=(const Tensor& tensor) const {
  replace(tensor, role());
  return *this;
}

const Attribute& Attribute::operator=(const Attribute& other) const {
  replace(*other, role());
  return *this;
}

const Attribute& Attribute::operator=(const Parameter& parameter) const {
  const Tensor& tensor = parameter.tensor;
  const bool requires_grad = parameter.requires_grad == RequiresGrad::Yes;
  if (tensor.defined() && requires_grad && !detail::is_differentiable(tensor.dtype())) {
    fail<DTypeError>("{} cannot be learned, because it is {}; use a Buffer or RequiresGrad::No",
                     content_.name(), tensor.dtype());
  }
  replace(tensor, Role::Parameter);
  if (tensor.defined()) tensor.requires_grad_(requires_grad);
  return *this;
}

const Attribute& Attribute::operator=(const Buffer& buffer) const {
  if (role() == Role::Parameter) {
    fail<ValueError>(
        "{} is a parameter and cannot become a buffer; to freeze it, call "
        "requires_grad_(false)",
        content_.name());
  }
  replace(buffer.tensor,
          buffer.persistent == Persistent::Yes ? Role::PersistentBuffer : Role::TransientBuffer);
  return *this;
}

void Attribute::replace(const Tensor& tensor, Role role) const {
  detail::refuse_while_tracing(
      fmt::format("assigning to {} (use copy_ to change its elements)", content_.name()));
  if (role == Role::Parameter && tensor.defined() && !tensor.is_leaf()) {
    fail<AutogradError>(
        "{} is a parameter and cannot hold a tensor with history, which would get "
        "no gradient; detach() it first",
        content_.name());
  }
  content_.set({tensor, role});
}

}  // namespace taper::nn
