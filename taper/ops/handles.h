#pragma once

// The operators that passes add to a graph directly, without calling them.

#include "taper/core/tensor/operator.h"

namespace taper::detail {

const Operator& add_operator();
const Operator& alias_operator();
const Operator& cat_operator();
const Operator& copysign_operator();
const Operator& full_operator();
const Operator& hypot_operator();
const Operator& permute_operator();
const Operator& put_operator();
const Operator& put_range_operator();
const Operator& take_operator();
const Operator& take_range_operator();

}  // namespace taper::detail
