#pragma once

#include "taper/core/base/export.h"
#include "taper/core/tensor/tensor.h"

TAPER_API_BEGIN

namespace taper {

Tensor clone(const Tensor& x, MemoryFormat format = MemoryFormat::Preserve);
/// `x` itself if it is laid out that way, otherwise a copy.
Tensor contiguous(const Tensor& x, MemoryFormat format = MemoryFormat::Contiguous);
/// `x` itself if it has that dtype, otherwise a converted copy.
Tensor to(const Tensor& x, DType dtype);

/// Overwrites `x` with `source`, which is broadcast and converted.
const Tensor& copy_(const Tensor& x, const Tensor& source);
/// Overwrites `x` with a number, or with a tensor without dimensions.
const Tensor& fill_(const Tensor& x, const Operand& value);
const Tensor& zero_(const Tensor& x);

namespace detail {

/// A copy of `x` as `dtype` with the given strides, which are those of a dense tensor.
Tensor convert(const Tensor& x, DType dtype, const Shape& strides);
struct Operator;
const Operator& convert_operator();

/// `value` broadcast to the sizes of `x` and converted to its dtype. It may be a view of `value`.
Tensor conform(const Operand& value, const Tensor& x);

}  // namespace detail
}  // namespace taper

TAPER_API_END
