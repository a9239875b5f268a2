#pragma once

// Matrix products. The operands have one dtype.

#include "taper/core/base/export.h"
#include "taper/core/tensor/tensor.h"

TAPER_API_BEGIN

namespace taper {

/// Python's `a @ b`: leading dimensions are a batch and broadcast, and a vector stands for a row on
/// the left or a column on the right.
Tensor matmul(const Tensor& a, const Tensor& b);
/// The product of two matrices.
Tensor mm(const Tensor& a, const Tensor& b);
/// The products of two equally long stacks of matrices.
Tensor bmm(const Tensor& a, const Tensor& b);
/// `beta * x + alpha * mm(a, b)`. With a `beta` of zero, NaN in `x` has no effect.
Tensor addmm(const Tensor& x, const Tensor& a, const Tensor& b, const Scalar& beta = 1,
             const Scalar& alpha = 1);
const Tensor& addmm_(const Tensor& x, const Tensor& a, const Tensor& b, const Scalar& beta = 1,
                     const Scalar& alpha = 1);
/// `matmul(x, t(weight)) + bias`, with a weight of sizes [out, in].
Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias = {});

namespace detail {

struct Operator;

/// `prims::matmul(a, b)`, to which every matrix product comes down. The operands have one dtype,
/// equal ranks of at least two and equal batch sizes. The result is contiguous.
const Operator& matmul_operator();

}  // namespace detail
}  // namespace taper

TAPER_API_END
