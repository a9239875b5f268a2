#include "taper/ops/preconditions.h"

#include "taper/core/base/fail.h"
#include "taper/core/base/trace_context.h"
#include "taper/core/symbolic/algebra.h"
#include "taper/core/symbolic/shape_env.h"
#include "taper/core/tensor/tensor_type.h"

namespace taper::detail {
namespace {

bool may_hold(const SymBool& condition) {
  return UncheckedCall::is_being_traced() ? expect(condition)
                                          : !condition.is_constant() || condition.value();
}

}  // namespace

UncheckedCall::UncheckedCall()
    : shapes_(trace_context.shapes_of_unchecked_call, trace_context.shapes) {}

bool UncheckedCall::is_being_traced() {
  return trace_context.shapes != nullptr &&
         trace_context.shapes_of_unchecked_call == trace_context.shapes;
}

void need(const SymBool& holds, std::string_view what) {
  if (!may_hold(holds)) fail<ShapeError>("needs {}.", what);
}

void need_dim(const Tensor& x, int64_t dim) {
  if (dim < 0 || dim >= x.dim())
    fail<ShapeError>("needs a dimension of {}, but got {}.", x.sizes(), dim);
}

void need_sizes(const Tensor& x, const Shape& sizes) {
  const auto could_match = [](const SymInt& a, const SymInt& b) { return may_hold(a == b); };
  if (!std::ranges::equal(x.sizes(), sizes, could_match))
    fail<ShapeError>("needs sizes {}, but got {}.", sizes, x.sizes());
}

void need_broadcast(const Operand& x, const Shape& sizes) {
  if (!x.is_tensor()) return;
  const Shape& own = x.tensor().sizes();
  const auto could_match = [](const SymInt& a, const SymInt& b) {
    if (!UncheckedCall::is_being_traced()) return !always(a != b) || !always(a != 1);
    return always(a == 1) || surely(a == b) || broadcasts(a) || expect(a == b);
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
  const SymInt count = numel(sizes);
  if (count.is_constant() ? count.value() == 0 : !UncheckedCall::is_being_traced()) return;
  const SymInt end = offset + span({.sizes = sizes, .strides = strides});
  need((count == 0) | ((offset >= 0) & (end <= length)), "elements that lie within the tensor");
}

int64_t limit_pieces(int64_t count) {
  constexpr int64_t most = 1'000'000;
  if (count > most) fail<ValueError>("{} pieces are over the limit of {}.", count, most);
  return count;
}

}  // namespace taper::detail
