#pragma once

// Operators that make a tensor from numbers. Where the dtype is left out it follows the numbers, as
// in Python: bool, int64 or float32.

#include <algorithm>
#include <optional>
#include <vector>

#include "taper/core/base/export.h"
#include "taper/core/tensor/tensor.h"

TAPER_API_BEGIN

namespace taper {

/// A vector of literal values: `tensor({1, 2.5})`.
Tensor tensor(const std::vector<Scalar>& values, std::optional<DType> dtype = {});
/// Literal values in row-major order: `tensor({1, 2, 3, 4}, {2, 2})`.
Tensor tensor(const std::vector<Scalar>& values, const Shape& sizes,
              std::optional<DType> dtype = {});

namespace detail {

/// A tensor for `count` values, whose elements `fill` writes in row-major order.
Tensor literal(size_t count, const Shape& sizes, DType dtype,
               const std::function<void(void* elements)>& fill);

}  // namespace detail

/// A copy of `values` in row-major order, with the dtype of `T`.
template <Element T>
Tensor tensor(const std::vector<T>& values, const std::optional<Shape>& sizes = {}) {
  return detail::literal(
      values.size(), sizes.value_or(Shape{values.size()}), dtype_of<T>,
      [&](void* elements) { std::copy(values.begin(), values.end(), static_cast<T*>(elements)); });
}

/// A tensor without dimensions.
Tensor scalar_tensor(const Scalar& value, std::optional<DType> dtype = {});

Tensor full(const Shape& sizes, const Scalar& value, std::optional<DType> dtype = {});
Tensor zeros(const Shape& sizes, DType dtype = DType::Float32);
Tensor ones(const Shape& sizes, DType dtype = DType::Float32);
/// A tensor whose values are not specified.
Tensor empty(const Shape& sizes, DType dtype = DType::Float32);

// These take the sizes of `x`, its order of dimensions in memory and, by default, its dtype.
Tensor full_like(const Tensor& x, const Scalar& value, std::optional<DType> dtype = {});
Tensor zeros_like(const Tensor& x, std::optional<DType> dtype = {});
Tensor ones_like(const Tensor& x, std::optional<DType> dtype = {});
Tensor empty_like(const Tensor& x, std::optional<DType> dtype = {});

/// `start, start + step, ...`, stopping before `end`.
Tensor arange(const Scalar& end, std::optional<DType> dtype = {});
Tensor arange(const Scalar& start, const Scalar& end, const Scalar& step = 1,
              std::optional<DType> dtype = {});
/// `steps` evenly spaced values from `start` to `end`, both included.
Tensor linspace(const Scalar& start, const Scalar& end, const SymInt& steps,
                DType dtype = DType::Float32);
/// Ones on the diagonal and zeros elsewhere. The matrix is square unless `columns` is given.
Tensor eye(const SymInt& rows, const std::optional<SymInt>& columns = {},
           DType dtype = DType::Float32);

}  // namespace taper

TAPER_API_END
