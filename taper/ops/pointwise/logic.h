#pragma once

// Comparisons and logic. Operands broadcast and promote as in binary.h. A name that ends in `_`
// overwrites its first argument.

#include "taper/core/base/export.h"
#include "taper/core/tensor/tensor.h"

TAPER_API_BEGIN

namespace taper {

// These give bools. NaN is unequal to everything.
Tensor eq(const Operand& a, const Operand& b);
Tensor ne(const Operand& a, const Operand& b);
Tensor lt(const Operand& a, const Operand& b);
Tensor le(const Operand& a, const Operand& b);
Tensor gt(const Operand& a, const Operand& b);
Tensor ge(const Operand& a, const Operand& b);

// These give bools, and take any nonzero value as true.
Tensor logical_not(const Tensor& x);
Tensor logical_and(const Operand& a, const Operand& b);
Tensor logical_or(const Operand& a, const Operand& b);
Tensor logical_xor(const Operand& a, const Operand& b);

// These take integers and bools; the shifts, only integers.
Tensor bitwise_not(const Tensor& x);
Tensor bitwise_and(const Operand& a, const Operand& b);
Tensor bitwise_or(const Operand& a, const Operand& b);
Tensor bitwise_xor(const Operand& a, const Operand& b);
Tensor bitwise_left_shift(const Operand& a, const Operand& b);
Tensor bitwise_right_shift(const Operand& a, const Operand& b);

const Tensor& logical_not_(const Tensor& x);
const Tensor& bitwise_not_(const Tensor& x);
const Tensor& eq_(const Tensor& x, const Operand& other);
const Tensor& ne_(const Tensor& x, const Operand& other);
const Tensor& lt_(const Tensor& x, const Operand& other);
const Tensor& le_(const Tensor& x, const Operand& other);
const Tensor& gt_(const Tensor& x, const Operand& other);
const Tensor& ge_(const Tensor& x, const Operand& other);
const Tensor& logical_and_(const Tensor& x, const Operand& other);
const Tensor& logical_or_(const Tensor& x, const Operand& other);
const Tensor& logical_xor_(const Tensor& x, const Operand& other);
const Tensor& bitwise_and_(const Tensor& x, const Operand& other);
const Tensor& bitwise_or_(const Tensor& x, const Operand& other);
const Tensor& bitwise_xor_(const Tensor& x, const Operand& other);
const Tensor& bitwise_left_shift_(const Tensor& x, const Operand& other);
const Tensor& bitwise_right_shift_(const Tensor& x, const Operand& other);

}  // namespace taper

TAPER_API_END
