#pragma once

#include "taper/core/base/export.h"
#include "taper/core/tensor/tensor.h"

TAPER_API_BEGIN

namespace taper {

/// A matrix product for each group, as the experts of a mixture need. The integer vector `offsets`
/// holds where each group ends along the dimension that is marked with a star:
///
///     [rows*, k]      @ [groups, k, n] -> [rows*, n]
///     [groups, m, k]  @ [k, columns*]  -> [m, columns*]
///     [m, k*]         @ [k*, n]        -> [groups, m, n]
///
/// What lies past the last group gives zeros. Two stacks of matrices take no offsets, as in `bmm`.
Tensor grouped_mm(const Tensor& a, const Tensor& b, const Tensor& offsets = {});

}  // namespace taper

TAPER_API_END
