#include "taper/ops/composite.h"

namespace taper::detail {

DType floating_dtype(const Tensor& x) {
  return is_differentiable(x.dtype()) ? x.dtype() : DType::Float32;
}

bool is_narrow(const Tensor& x) { return compute_dtype(x.dtype()) != x.dtype(); }

Tensor widen_to(const Operand& x, DType dtype) {
  const DType wide = compute_dtype(dtype);
  return x.is_tensor() ? to(x.tensor(), wide) : scalar_tensor(x.scalar(), wide);
}

Scalar number_for(const Scalar& number, DType dtype) {
  if (!is_complex(dtype) && is_complex(number.dtype())) check_factor(number, "a factor", dtype);
  if (is_differentiable(dtype) || !is_floating(number.dtype())) return number;
  const double value = number.to_float().value();
  if (dtype == DType::Bool) return value != 0;
  check_fits(value, DType::Int64);
  return static_cast<int64_t>(value);
}

Tensor with_rank(Tensor x, int64_t rank) {
  while (x.dim() < rank) x = unsqueeze(x, 0);
  return x;
}

Tensor expand_dim(const Tensor& x, int64_t dim, const SymInt& size) {
  Shape sizes = x.sizes();
  sizes[wrap_dim(dim, x.dim())] = size;
  return expand(x, sizes);
}

Tensors broadcast_tensors(const Tensors& tensors) {
  Shape sizes;
  for (const Tensor& x : tensors) sizes = broadcast_shapes(sizes, x.sizes());
  Tensors results;
  for (const Tensor& x : tensors)
    results.push_back(identical(x.sizes(), sizes) ? x : expand(x, sizes));
  return results;
}

Tensor fresh(const Tensor& x) { return clone(x, MemoryFormat::Contiguous); }

void check_rank(const Tensor& x, std::string_view role, int64_t least, int64_t most) {
  if (x.dim() >= least && x.dim() <= most) return;
  const std::string_view bound = least == most ? "" : x.dim() < least ? "at least " : "at most ";
  fail<ShapeError>("{} {} must have {}{} dimensions.", role, x.sizes(), bound,
                   x.dim() < least ? least : most);
}

}  // namespace taper::detail
