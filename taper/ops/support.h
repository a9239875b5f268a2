#pragma once

// What the definitions of operators share. No public header includes this one.

#include <optional>
#include <string_view>

#include "taper/core/base/export.h"
#include "taper/core/base/fail.h"
#include "taper/core/symbolic/algebra.h"
#include "taper/core/symbolic/expect.h"
#include "taper/core/tensor/tensor_impl.h"
#include "taper/ops/registry.h"
#include "taper/ops/view/copy.h"
#include "taper/ops/view/views.h"

namespace taper::detail {

using loop::Expr;
using loop::Op;

/// `x` in the type that its arithmetic uses, so that a composite rounds only once.
Tensor widen(const Tensor& x);

/// The dtype that a number takes when nothing else decides: bool, int64, float32 or complex64.
DType default_dtype(const Scalar& number);
/// The dtype of a sum or product over `x`: the one requested, or else int64 for integers and bools.
DType total_dtype(const Tensor& x, std::optional<DType> requested);
/// The largest finite value of a floating dtype.
double largest_finite(DType dtype);

/// Whether `number` is a constant equal to `value`. Records no guard.
bool is_constant(const Scalar& number, double value);

// Each of these throws unless what it names holds. `role` is how the message calls the tensor.

TAPER_API void check_floating(const Tensor& x, std::string_view role = "the input");
void check_same_dtype(const Tensor& a, std::string_view role_a, const Tensor& b,
                      std::string_view role_b);
void check_broadcasts_to(const Tensor& x, std::string_view role, const Shape& sizes);
/// That a constant `number` is within the range of `dtype`.
void check_fits(const Scalar& number, DType dtype);
/// That a factor such as `alpha` is not a float while the tensors hold integers.
void check_factor(const Scalar& factor, std::string_view role, DType dtype);

/// The size of a wrapped dimension, where a tensor without dimensions has one of size 1.
SymInt extent_of(const Tensor& x, int64_t dim);

/// The dimensions from `first` up to but not including `last`.
Dims dim_range(int64_t first, int64_t last);

Shape joined(Shape first, const Shape& second);

/// The sizes of `x` from dimension `first` up to but not including `last`.
Shape sizes_between(const Tensor& x, int64_t first, int64_t last);

/// Exchanges the last two dimensions.
Tensor matrix_transpose(const Tensor& x);

/// The int64 positions along a wrapped dimension of `x`, shaped to broadcast against `x`.
Tensor positions_along(const Tensor& x, int64_t dim);

/// `values`, which has the sizes of `model`, with the same order of dimensions in memory.
Tensor laid_out_like(const Tensor& values, const Tensor& model);

/// PyTorch's `Tensor.to`: `x` itself, unless that has another dtype or format or `copy` is set.
Tensor converted(const Tensor& x, DType dtype, bool copy, std::optional<MemoryFormat> format);

/// `values`, with a history that gives a gradient of zero to `x`, which broadcasts against it. As
/// in PyTorch, a result requires a gradient even if it does not change with the operand that does.
Tensor flat_in(const Tensor& x, const Operand& values);

// For the gradient rules of operators that pass a gradient on as it is, or that are flat.
TAPER_API Tensor same_gradient(const Tensor& grad);
Tensor zero_gradient(const Tensor& grad);

}  // namespace taper::detail
