#pragma once

// What the bodies of composites share: every operator, and a few helpers.

#include <limits>
#include <optional>
#include <string_view>

#include "taper/ops/ops.h"
#include "taper/ops/support.h"

namespace taper::detail {

using OptionalDim = std::optional<int64_t>;
using OptionalDims = std::optional<Dims>;
using OptionalDType = std::optional<DType>;
using OptionalFormat = std::optional<MemoryFormat>;
using OptionalScalar = std::optional<Scalar>;

inline constexpr double infinity = std::numeric_limits<double>::infinity();
inline constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

/// The dtype of a floating function of `x`: its own, or float32 for integers and bools.
DType floating_dtype(const Tensor& x);
/// Whether `x` has 16-bit floats.
bool is_narrow(const Tensor& x);
/// `x` in the type that arithmetic on `dtype` uses.
Tensor widen_to(const Operand& x, DType dtype);
/// `number` without its fraction, unless `dtype` is floating.
Scalar number_for(const Scalar& number, DType dtype);

/// `x`, with leading dimensions of size 1 added until it has `rank`.
Tensor with_rank(Tensor x, int64_t rank);
/// `x` with its dimension `dim`, which has size 1, broadcast to `size`.
Tensor expand_dim(const Tensor& x, int64_t dim, const SymInt& size);
Tensors broadcast_tensors(const Tensors& tensors);
/// A copy of `x` in row-major order.
Tensor fresh(const Tensor& x);

/// Throws ShapeError unless `x` has from `least` to `most` dimensions.
void check_rank(const Tensor& x, std::string_view role, int64_t least, int64_t most = max_rank);

Tensor log_sigmoid(const Tensor& x);
/// `x * log(y)`, and zero where `x` is.
Tensor xlogy(const Operand& x, const Operand& y);

}  // namespace taper::detail
