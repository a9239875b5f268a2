#pragma once

// Numbers and sizes that depend on the values of tensors. Inside `compile` they are symbolic, so
// one program serves all values. See docs/control-flow.md.

#include <optional>
#include <string_view>

#include "taper/core/base/export.h"
#include "taper/core/tensor/tensor.h"

TAPER_API_BEGIN

namespace taper {

/// The only element of `x`, as a bool, an integer or a float. It carries no gradient. Unlike
/// `Tensor::item<T>()` it works inside `compile`, as a size or as any other number.
Scalar item(const Tensor& x);

/// Throws ValueError unless `condition` holds. Inside `compile`, a condition that depends on data
/// is tested on each call, and the code that follows may branch on it.
void check(const SymBool& condition, std::string_view message = {});

/// The indices of the elements that are not zero, as int64 [count, x.dim()], in row-major order.
Tensor nonzero(const Tensor& x);

/// A vector of the elements of `x` where the bool `mask` holds. The two broadcast.
Tensor masked_select(const Tensor& x, const Tensor& mask);

namespace detail {

struct Operator;

/// `prims::item(Tensor self, int? min, int? max) -> Scalar`, for a tensor without dimensions. The
/// bounds are what is known of an integer. In a graph, its node defines a symbol.
const Operator& item_operator();
Scalar read_item(const Tensor& x, std::optional<int64_t> min = {}, std::optional<int64_t> max = {});

/// Dispatch returns only tensors, so whoever finally handles `prims::item` answers through this.
void answer_item(const Scalar& number);

/// The element of a real tensor without dimensions. It bypasses dispatch.
Scalar read_element(const Tensor& real);

}  // namespace detail
}  // namespace taper

TAPER_API_END
