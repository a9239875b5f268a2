#include "taper/ops/preconditions.h"

#include "taper/base/fail.h"
#include "taper/symbolic/algebra.h"
#include "taper/tensor/tensor_type.h"

namespace taper::detail {

void need(const SymBool& holds, std::string_view what) {
  if (holds.is_constant() && !holds.value()) fail<ShapeError>("needs {}.", what);
}

void need_dim(const Tensor& x, int64_t dim) {
  if (dim < 0 || dim >= x.dim())
    fail<ShapeError>("needs a dimension of {}, but got {}.", x.sizes(), dim);
}

void need_sizes(const Tensor& x, const Shape& sizes) {
  const auto could_match = [](const SymInt& a, const SymInt& b) { return !always(a != b); };
  if (!std::ranges::equal(x.sizes(), sizes, could_match))
    fail<ShapeError>("needs sizes {}, but got {}.", sizes, x.sizes());
}

void need_broadcast(const Operand& x, const Shape& sizes) {
  if (!x.is_tensor()) return;
  const Shape& own = x.tensor().sizes();
  const auto could_match = [](const SymInt& a, const SymInt& b) {
    return !always(a != b) || !always(a != 1);
  };
  if (own.size() > sizes.size() ||
      !std::equal(own.begin(), own.end(), sizes.end() - own.size(), could_match)) {
    fail<ShapeError>("needs sizes that broadcast to {}, but got {}.", sizes, own);
  }
}

void need_within(const Shape& sizes, const Shape& strides, const SymInt& offset,
                 const SymInt& length) {
  need(sizes.size() == strides.size() && std::ssize(sizes) <= max_rank, "a stride for each size");
  for (size_t d = 0; d < sizes.size(); ++d)
    need((sizes[d] >= 0) & (strides[d] >= 0), "sizes and strides that are not negative");
  if (!numel(sizes).is_constant() || numel(sizes) == 0) return;
  need((offset >= 0) & (offset + span({.sizes = sizes, .strides = strides}) <= length),
       "elements that lie within the tensor");
}

}  // namespace taper::detail
