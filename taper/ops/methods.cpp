// Tensor's methods that forward to operators.

#include "taper/core/base/fail.h"
#include "taper/core/tensor/tensor_impl.h"
#include "taper/ops/ops.h"

namespace taper {
namespace {

const Tensor& assignable(const Tensor& temporary) {
  const detail::TensorImpl& impl = temporary.impl();
  if (temporary.handle().use_count() == 1 && impl.storage.use_count() == 1 &&
      !impl.storage->is_borrowed) {
    detail::fail<ValueError>(
        "the left side of this assignment is a new tensor and not a view, so the write would be "
        "lost. To assign through indices or a mask, use index_put_.");
  }
  return temporary;
}

}  // namespace

// NOLINTNEXTLINE(bugprone-unhandled-self-assignment): copy_ does.
const Tensor& Tensor::operator=(const Tensor& source) && { return assignable(*this).copy_(source); }
const Tensor& Tensor::operator=(const Scalar& value) && { return assignable(*this).fill_(value); }

Tensor Tensor::operator[](const SymInt& index) const { return taper::select(*this, 0, index); }
Tensor Tensor::detach() const { return taper::detach(*this); }
Tensor Tensor::view(const Shape& sizes) const { return taper::view(*this, sizes); }
Tensor Tensor::view(DType dtype) const { return taper::view(*this, dtype); }
Tensor Tensor::reshape(const Shape& sizes) const { return taper::reshape(*this, sizes); }
Tensor Tensor::flatten(int64_t start_dim, int64_t end_dim) const {
  return taper::flatten(*this, start_dim, end_dim);
}
Tensor Tensor::permute(const Dims& dims) const { return taper::permute(*this, dims); }
Tensor Tensor::transpose(int64_t dim0, int64_t dim1) const {
  return taper::transpose(*this, dim0, dim1);
}
Tensor Tensor::t() const { return taper::t(*this); }
Tensor Tensor::expand(const Shape& sizes) const { return taper::expand(*this, sizes); }
Tensor Tensor::squeeze() const { return taper::squeeze(*this); }
Tensor Tensor::squeeze(const Dims& dims) const { return taper::squeeze(*this, dims); }
Tensor Tensor::unsqueeze(int64_t dim) const { return taper::unsqueeze(*this, dim); }
Tensor Tensor::select(int64_t dim, const SymInt& index) const {
  return taper::select(*this, dim, index);
}
Tensor Tensor::slice(int64_t dim, const std::optional<SymInt>& start,
                     const std::optional<SymInt>& end, const SymInt& step) const {
  return taper::slice(*this, dim, start, end, step);
}
Tensor Tensor::narrow(int64_t dim, const SymInt& start, const SymInt& length) const {
  return taper::narrow(*this, dim, start, length);
}
Tensors Tensor::chunk(int64_t chunks, int64_t dim) const {
  return taper::chunk(*this, chunks, dim);
}
Tensors Tensor::split(const SymInt& size, int64_t dim) const {
  return taper::split(*this, size, dim);
}
Tensors Tensor::unbind(int64_t dim) const { return taper::unbind(*this, dim); }
Tensor Tensor::clone(MemoryFormat format) const { return taper::clone(*this, format); }
Tensor Tensor::contiguous(MemoryFormat format) const { return taper::contiguous(*this, format); }
Tensor Tensor::to(DType dtype) const { return taper::to(*this, dtype); }

Tensor Tensor::abs() const { return taper::abs(*this); }
Tensor Tensor::exp() const { return taper::exp(*this); }
Tensor Tensor::log() const { return taper::log(*this); }
Tensor Tensor::sqrt() const { return taper::sqrt(*this); }
Tensor Tensor::sin() const { return taper::sin(*this); }
Tensor Tensor::cos() const { return taper::cos(*this); }
Tensor Tensor::tanh() const { return taper::tanh(*this); }
Tensor Tensor::sigmoid() const { return taper::sigmoid(*this); }
Tensor Tensor::relu() const { return taper::relu(*this); }
Tensor Tensor::square() const { return taper::square(*this); }
Tensor Tensor::pow(const Operand& exponent) const { return taper::pow(*this, exponent); }
Tensor Tensor::matmul(const Tensor& other) const { return taper::matmul(*this, other); }
Tensor Tensor::softmax(int64_t dim) const { return taper::softmax(*this, dim); }
Tensor Tensor::sum(const Dims& dims, KeepDim keepdim) const {
  return taper::sum(*this, dims, keepdim);
}
Tensor Tensor::mean(const Dims& dims, KeepDim keepdim) const {
  return taper::mean(*this, dims, keepdim);
}
Tensor Tensor::amax(const Dims& dims, KeepDim keepdim) const {
  return taper::amax(*this, dims, keepdim);
}
Tensor Tensor::argmax(std::optional<int64_t> dim, KeepDim keepdim) const {
  return taper::argmax(*this, dim, keepdim);
}

const Tensor& Tensor::copy_(const Tensor& source) const { return taper::copy_(*this, source); }
const Tensor& Tensor::fill_(const Operand& value) const { return taper::fill_(*this, value); }
const Tensor& Tensor::zero_() const { return taper::zero_(*this); }
const Tensor& Tensor::add_(const Operand& other, const Scalar& alpha) const {
  return taper::add_(*this, other, alpha);
}
const Tensor& Tensor::sub_(const Operand& other, const Scalar& alpha) const {
  return taper::sub_(*this, other, alpha);
}
const Tensor& Tensor::mul_(const Operand& other) const { return taper::mul_(*this, other); }
const Tensor& Tensor::div_(const Operand& other) const { return taper::div_(*this, other); }
const Tensor& Tensor::relu_() const { return taper::relu_(*this); }
const Tensor& Tensor::t_() const { return taper::t_(*this); }

}  // namespace taper
