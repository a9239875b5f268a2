#include "taper/core/tensor/lowering.h"

#include "taper/core/base/fail.h"
#include "taper/core/symbolic/algebra.h"

namespace taper::detail {

void CheckError::raise(int64_t first, int64_t second) const {
  throw_fault(fault, fmt::format(fmt::runtime(message), first, second));
}

loop::Expr load_broadcast(Lowering& loop, const Operand& operand, const Index& at, DType dtype) {
  if (!operand.is_tensor()) return loop.builder().value(operand.scalar(), dtype);
  const Shape& sizes = operand.tensor().sizes();
  Index own(at.end() - sizes.size(), at.end());
  for (size_t d = 0; d < sizes.size(); ++d) {
    if (always(sizes[d] == 1)) own[d] = 0;
  }
  return cast(loop.load(operand.tensor(), own), dtype);
}

SymInt flatten_index(const Index& at, const Shape& sizes) {
  SymInt position = 0;
  for (size_t d = 0; d < sizes.size(); ++d) position = (position * sizes[d]) + at[d];
  return position;
}

Index unflatten_index(const SymInt& position, const Shape& sizes) {
  Index at(sizes.size(), 0);
  if (always(numel(sizes) == 0)) return at;
  SymInt stride = 1;
  for (size_t d = sizes.size(); d-- > 0;) {
    at[d] = d == 0 ? position / stride : (position / stride) % sizes[d];
    stride *= sizes[d];
  }
  return at;
}

}  // namespace taper::detail
