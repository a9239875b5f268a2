#pragma once

// Elementwise functions of three operands, which broadcast and promote as in binary.h. A name that
// ends in `_` overwrites its first argument.

#include <optional>

#include "taper/core/base/export.h"
#include "taper/core/tensor/tensor.h"

TAPER_API_BEGIN

namespace taper {

/// `a` where the bool `condition` holds, and `b` elsewhere.
Tensor where(const Tensor& condition, const Operand& a, const Operand& b);
/// `x` with `value`, a number or a tensor without dimensions, where the bool `mask` holds.
Tensor masked_fill(const Tensor& x, const Tensor& mask, const Operand& value);
/// Limits `x` to [min, max]. One bound may be left out, and `max` wins if they cross.
Tensor clamp(const Tensor& x, const std::optional<Operand>& min,
             const std::optional<Operand>& max = {});
/// `start + weight * (end - start)`, exact at the weights 0 and 1.
Tensor lerp(const Tensor& start, const Tensor& end, const Operand& weight);
/// `x + value * a * b`.
Tensor addcmul(const Tensor& x, const Tensor& a, const Tensor& b, const Scalar& value = 1);
/// `x + value * a / b`.
Tensor addcdiv(const Tensor& x, const Tensor& a, const Tensor& b, const Scalar& value = 1);

const Tensor& masked_fill_(const Tensor& x, const Tensor& mask, const Operand& value);
const Tensor& clamp_(const Tensor& x, const std::optional<Operand>& min,
                     const std::optional<Operand>& max = {});
const Tensor& lerp_(const Tensor& x, const Tensor& end, const Operand& weight);
const Tensor& addcmul_(const Tensor& x, const Tensor& a, const Tensor& b, const Scalar& value = 1);
const Tensor& addcdiv_(const Tensor& x, const Tensor& a, const Tensor& b, const Scalar& value = 1);

}  // namespace taper

TAPER_API_END
