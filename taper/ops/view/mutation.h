#pragma once

// Operators that change a tensor's layout or overwrite it whole.

#include <optional>

#include "taper/core/base/export.h"
#include "taper/core/tensor/tensor.h"

TAPER_API_BEGIN

namespace taper {

// Each makes `x` itself what the view of the same name would be.
const Tensor& t_(const Tensor& x);
const Tensor& transpose_(const Tensor& x, int64_t dim0, int64_t dim1);
const Tensor& squeeze_(const Tensor& x);
const Tensor& squeeze_(const Tensor& x, const Dims& dims);
const Tensor& unsqueeze_(const Tensor& x, int64_t dim);
const Tensor& as_strided_(const Tensor& x, const Shape& sizes, const Shape& strides,
                          const std::optional<SymInt>& storage_offset = {});

/// Gives `x` other sizes with row-major strides, growing its storage with zeros if need be.
const Tensor& resize_(const Tensor& x, const Shape& sizes);
/// `resize_` to the sizes of `model`, and then to the strides of `format`, if there is one.
const Tensor& resize_as_(const Tensor& x, const Tensor& model,
                         std::optional<MemoryFormat> format = {});

/// PyTorch's `out=` for any operator: `write_out(out, a + b)` is `torch.add(a, b, out=out)`.
/// Resizes `out` if need be. Neither tensor may require a gradient.
const Tensor& write_out(const Tensor& out, const Tensor& result);
void write_out(const Tensors& outs, const Tensors& results);

namespace detail {

struct Operator;

/// Throws unless values like those of `result` may go to an `out=` argument.
void check_out(const Tensor& out, const Tensor& result);

// All mutation comes down to three operators, so autograd and functionalization handle only these.

/// Whether a write's value was computed from the old contents, or discards them. Discarded
/// contents get a gradient of zeros.
enum class OldContents : bool { Used, Discarded };

/// `write_(x, value, old_contents)`: overwrites `x`, which does not overlap itself, with a tensor
/// or number that is broadcast and converted.
const Operator& write_operator();
/// `set_layout_(x, view)`: gives `x` the type of a view of it.
const Operator& set_layout_operator();
/// `grow_storage_(x, bytes)`: appends zeros to the storage of `x` up to that size.
void grow_storage(const Tensor& x, const SymInt& bytes);

/// Like `write_`, for any `x` without broadcast dimensions. Where elements of `x` share a place,
/// the last one wins.
void overwrite(const Tensor& x, const Operand& value, OldContents old_contents);

}  // namespace detail
}  // namespace taper

TAPER_API_END
