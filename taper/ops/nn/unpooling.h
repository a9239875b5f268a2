#pragma once

// Each puts the elements of `x` back at the `indices` that max pooling gave, among zeros. The lists
// are those of the pooling, as in pooling.h. `output_size` chooses among the sizes that pool to
// those of `x`, and defaults to the smallest.

#include "taper/core/base/export.h"
#include "taper/core/tensor/tensor.h"

TAPER_API_BEGIN

namespace taper {

Tensor max_unpool1d(const Tensor& x, const Tensor& indices, const Dims& kernel,
                    const Dims& stride = {}, const Dims& padding = {},
                    const Shape& output_size = {});
Tensor max_unpool2d(const Tensor& x, const Tensor& indices, const Dims& kernel,
                    const Dims& stride = {}, const Dims& padding = {},
                    const Shape& output_size = {});
Tensor max_unpool3d(const Tensor& x, const Tensor& indices, const Dims& kernel,
                    const Dims& stride = {}, const Dims& padding = {},
                    const Shape& output_size = {});

}  // namespace taper

TAPER_API_END
