#pragma once

// Batches of sequences that differ in length, without padding. A jagged tensor has the sizes
// [batch, j, ...], where `j` is a ragged size. See docs/subclasses.md.
//
// Gradients pass through all of these.

#include <optional>

#include "taper/core/base/export.h"
#include "taper/core/tensor/tensor.h"

TAPER_API_BEGIN

namespace taper {

/// A copy of `rows`, which differ only in their first size.
Tensor jagged(const Tensors& rows);

/// Row `i` is `values[offsets[i]:offsets[i + 1]]`. The offsets are int64, and rise from 0 to
/// `values.size(0)`. They must not change afterwards. Jagged tensors have the same ragged size only
/// if they have the same tensor of offsets. The result is a view if `values` is contiguous.
Tensor jagged_from_values(const Tensor& values, const Tensor& offsets);

/// The same from the first `offsets[i + 1] - offsets[i]` entries of each `padded[i]`.
Tensor jagged_from_padded(const Tensor& padded, const Tensor& offsets);

bool is_jagged(const Tensor& x);

// These throw ValueError unless `x` is jagged.

/// A view of all rows, one after another.
Tensor jagged_values(const Tensor& x);
Tensor jagged_offsets(const Tensor& x);

/// A plain tensor in which each row is padded, or cut, to `length`. That defaults to the longest.
Tensor jagged_to_padded(const Tensor& x, const Scalar& padding = 0,
                        const std::optional<SymInt>& length = {});

}  // namespace taper

TAPER_API_END
