#pragma once

#include "taper/ops/composite.h"

namespace taper::detail {

/// The body of `aten::pad`.
Tensor pad_by_mode(const Tensor& x, const Shape& widths, std::string_view mode,
                   const OptionalScalar& value);

}  // namespace taper::detail
