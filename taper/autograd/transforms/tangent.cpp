#include "taper/autograd/transforms/tangent.h"

#include "taper/core/base/fail.h"
#include "taper/ops/creation/creation.h"
#include "taper/ops/view/strided.h"

namespace taper::detail {
namespace {

void check_one_dtype(const TensorType& view, const TensorType& base) {
  if (view.dtype == base.dtype) return;
  fail<DTypeError>("forward mode cannot follow as_strided of a {} view of a {} tensor. clone() it.",
                   view.dtype, base.dtype);
}

}  // namespace

Tangent::Tangent(TensorType type, std::shared_ptr<Tangent> parent, const Operator& view,
                 Arguments arguments)
    : type_(std::move(type)),
      parent_(std::move(parent)),
      view_(&view),
      arguments_(arguments.begin(), arguments.end()) {
  arguments_.front() = Argument();
}

Tangent& Tangent::root() const {
  Tangent* base = parent_.get();
  while (base->parent_ != nullptr) base = base->parent_.get();
  return *base;
}

ArgumentList Tangent::view_of(const Tensor& parent) const {
  ArgumentList arguments = arguments_;
  arguments.front() = parent;
  return arguments;
}

Tensor Tangent::read() const {
  if (parent_ == nullptr) return values_;
  const Tangent& base = root();
  if (!base.values_.defined()) return {};
  if (view_->addresses_storage) {
    check_one_dtype(type_, base.type_);
    const SymInt begin = min(type_.offset, base.type_.offset);
    const SymInt end = max(type_.offset + span(type_), base.type_.offset + span(base.type_));
    return read_image(image_of(base.values_, base.type_, {begin, end - begin}), begin, type_);
  }
  const ArgumentList arguments = view_of(parent_->read());
  return view_->view_or_copy != nullptr ? view_->view_or_copy(arguments)
                                        : dispatch(*view_, arguments).front();
}

Tensor Tangent::read_or_zeros() const {
  const Tensor values = read();
  return values.defined() ? values : zeros(type_.sizes, type_.dtype);
}

void Tangent::write(const Tensor& values) {
  if (parent_ == nullptr) {
    values_ = values;
    return;
  }
  if (!values.defined() && !root().values_.defined()) return;
  const Tensor part = values.defined() ? values : zeros(type_.sizes, type_.dtype);
  if (view_->scatter != nullptr)
    return parent_->write(view_->scatter(part, view_of(parent_->read_or_zeros())));
  Tangent& base = root();
  check_one_dtype(type_, base.type_);
  base.write(write_part(base.read_or_zeros(), base.type_, type_, part));
}

}  // namespace taper::detail
