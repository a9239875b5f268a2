#pragma once

// Arithmetic on two operands, each a tensor or a number.
//
// Operands broadcast, and the result has the smallest dtype that holds both. A number or a tensor
// without dimensions raises only the category (bool, integer, floating) of a tensor that has some:
// a float16 matrix times 2.5 is float16. A name that ends in `_` overwrites its first argument.

#include "taper/core/base/export.h"
#include "taper/core/tensor/tensor.h"

TAPER_API_BEGIN

namespace taper {

enum class Rounding : uint8_t {
  None,   // True division, which turns integers into float32.
  Trunc,  // Toward zero, as C++ does.
  Floor,  // Toward negative infinity, as Python does.
};

/// `a + alpha * b`.
Tensor add(const Operand& a, const Operand& b, const Scalar& alpha = 1);
/// `a - alpha * b`.
Tensor sub(const Operand& a, const Operand& b, const Scalar& alpha = 1);
Tensor mul(const Operand& a, const Operand& b);
/// Rounded division of integers by zero throws ValueError, as `remainder` and `fmod` do.
Tensor div(const Operand& a, const Operand& b, Rounding rounding = Rounding::None);
Tensor floor_divide(const Operand& a, const Operand& b);
/// Takes the sign of `b`, as Python's `%` does.
Tensor remainder(const Operand& a, const Operand& b);
/// Takes the sign of `a`, as C++'s `%` does.
Tensor fmod(const Operand& a, const Operand& b);
Tensor pow(const Operand& base, const Operand& exponent);
/// The angle of the point (x, y).
Tensor atan2(const Operand& y, const Operand& x);
/// NaN wins over any number. Equal operands share the gradient.
Tensor minimum(const Operand& a, const Operand& b);
Tensor maximum(const Operand& a, const Operand& b);

const Tensor& add_(const Tensor& x, const Operand& other, const Scalar& alpha = 1);
const Tensor& sub_(const Tensor& x, const Operand& other, const Scalar& alpha = 1);
const Tensor& mul_(const Tensor& x, const Operand& other);
const Tensor& div_(const Tensor& x, const Operand& other, Rounding rounding = Rounding::None);
const Tensor& floor_divide_(const Tensor& x, const Operand& other);
const Tensor& remainder_(const Tensor& x, const Operand& other);
const Tensor& fmod_(const Tensor& x, const Operand& other);
const Tensor& pow_(const Tensor& x, const Operand& exponent);
const Tensor& atan2_(const Tensor& y, const Operand& x);

}  // namespace taper

TAPER_API_END
