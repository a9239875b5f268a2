#pragma once

#include <optional>

#include "taper/core/base/export.h"
#include "taper/core/tensor/tensor.h"

TAPER_API_BEGIN

namespace taper {

/// `exp(x)`, scaled to sum to one along `dim`. A `dtype` converts the input first.
Tensor softmax(const Tensor& x, int64_t dim, std::optional<DType> dtype = {});
/// `log(softmax(x))` without its loss of small values.
Tensor log_softmax(const Tensor& x, int64_t dim, std::optional<DType> dtype = {});

/// Gives the last dimensions, whose sizes are `normalized_shape`, zero mean and unit variance. Then
/// scales by `weight` and adds `bias`, which have those sizes and may be left out.
Tensor layer_norm(const Tensor& x, const Shape& normalized_shape, const Tensor& weight = {},
                  const Tensor& bias = {}, double eps = 1e-5);
/// Scales the last dimensions to unit root mean square, then by `weight`. `eps` defaults to the
/// machine epsilon of the type that the arithmetic uses.
Tensor rms_norm(const Tensor& x, const Shape& normalized_shape, const Tensor& weight = {},
                std::optional<double> eps = {});

}  // namespace taper

TAPER_API_END
