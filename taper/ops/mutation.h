#pragma once

// Operators that change a tensor's layout or overwrite it whole.

#include <optional>

#include "taper/tensor/tensor.h"

namespace taper {

// Each makes `x` itself what the view of the same name would be.
const Tensor& t_(const Tensor& x);
const Tensor& transpose_(const Tensor& x, int64_t dim0, int64_t dim1);
const Tensor& squeeze_(const Tensor& x, const Dims& dims);
const Tensor& unsqueeze_(const Tensor& x, int64_t dim);
const Tensor& as_strided_(const Tensor& x, const Shape& sizes, const Shape& strides,
                          const std::optional<SymInt>& storage_offset = {});

/// Gives `x` other sizes with row-major strides, growing its storage with zeros if need be.
const Tensor& resize_(const Tensor& x, const Shape& sizes);

/// PyTorch's `out=` for any operator: `write_out(out, a + b)` is `torch.add(a, b, out=out)`.
/// Resizes `out` if need be. Neither tensor may require a gradient.
const Tensor& write_out(const Tensor& out, const Tensor& result);

namespace detail {

struct Operator;

// All mutation comes down to three operators, so autograd and functionalization handle only these.

/// `write_(x, value)`: overwrites `x`, which does not overlap itself, with a value of its sizes
/// and dtype that does not overlap `x`.
const Operator& write_operator();
/// `set_layout_(x, view)`: gives `x` the type of a view of it.
const Operator& set_layout_operator();
/// `grow_storage_(x, bytes)`: appends zeros to the storage of `x` up to that size.
const Operator& grow_storage_operator();

/// Overwrites any `x` without broadcast dimensions with a fresh value of its sizes and dtype.
/// Where elements of `x` share a place, the last one wins.
void overwrite(const Tensor& x, const Tensor& value);

}  // namespace detail
}  // namespace taper
