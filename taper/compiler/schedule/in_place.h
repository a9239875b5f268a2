#pragma once

#include "taper/compiler/schedule/plan.h"

namespace taper::detail::schedule {

/// Reuses buffers in place. A buffer may take over the memory of a dead one: the input that it is a
/// new value of, the buffer that it is a copy of, or one that it is computed from element by
/// element. A copy within the same memory becomes an ElidedCopy.
void place_in_place(Plan& plan);

}  // namespace taper::detail::schedule
