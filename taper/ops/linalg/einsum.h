#pragma once

#include <string_view>

#include "taper/core/base/export.h"
#include "taper/core/tensor/tensor.h"

TAPER_API_BEGIN

namespace taper {

/// Sums products as in `einsum("bij,bjk->bik", {a, b})`, from left to right. Each letter names a
/// dimension, and `...` stands for any others, which broadcast. Without `->`, the result has those
/// and then the letters that occur once, in alphabetical order.
Tensor einsum(std::string_view equation, const Tensors& tensors);

}  // namespace taper

TAPER_API_END
