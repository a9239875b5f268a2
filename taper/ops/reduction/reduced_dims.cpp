#include "taper/ops/reduction/reduced_dims.h"

#include <algorithm>

namespace taper::detail {

ReducedDims::ReducedDims(const Tensor& x, const Dims& dims, KeepDim keepdim)
    : sizes_(x.sizes()), dims_(wrap_dims(dims, x.dim())), keepdim_(keepdim) {
  if (dims.empty() || x.dim() == 0) dims_ = dim_range(0, x.dim());
  std::sort(dims_.begin(), dims_.end());
}

Shape ReducedDims::result_sizes() const {
  Shape sizes = sizes_;
  for (size_t i = dims_.size(); i-- > 0;) {
    sizes[dims_[i]] = 1;
    if (keepdim_ == KeepDim::No) sizes.erase(sizes.begin() + dims_[i]);
  }
  return sizes;
}

SymInt ReducedDims::count() const {
  SymInt count = 1;
  for (const int64_t dim : dims_) count *= sizes_[dim];
  return count;
}

void ReducedDims::check_not_empty() const {
  for (const int64_t dim : dims_) {
    if (!expect(sizes_[dim] != 0, Fault::Index)) {
      fail<IndexError>("dimension {} of {} is empty, so it has no extreme.", dim, sizes_);
    }
  }
}

Tensor ReducedDims::restore(const Tensor& reduced) const {
  if (keepdim_ == KeepDim::Yes || reduced.dim() == 0) return reduced;
  Tensor restored = reduced;
  for (const int64_t dim : dims_) restored = unsqueeze(restored, dim);
  return restored;
}

Index ReducedDims::source_of(Lowering& loop, const Index& at) const {
  Index source = at;
  for (const int64_t dim : dims_) {
    if (keepdim_ == KeepDim::No) source.insert(source.begin() + dim, 0);
    source[dim] = loop.reduction_axis(sizes_[dim]);
  }
  return source;
}

Expr ReducedDims::reduce(Lowering& loop, const Index& at, const Tensor& x,
                         loop::Reduction reduction) const {
  const Index source = source_of(loop, at);
  const DType dtype = loop.result_type().dtype;
  const Expr value = cast(cast(loop.load(x, source), dtype), compute_dtype(dtype));
  return cast(loop.reduce(reduction_on(dtype, reduction), value), dtype);
}

loop::Reduction reduction_on(DType dtype, loop::Reduction reduction) {
  using enum loop::Reduction;
  if (dtype != DType::Bool) return reduction;
  return reduction == Add || reduction == Max ? Max : Min;
}

}  // namespace taper::detail
