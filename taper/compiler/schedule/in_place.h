#pragma once

#include "taper/compiler/schedule/plan.h"

namespace taper::detail::schedule {

/// Lets each buffer take over the memory of a dead one: of the input that it is a state of, of what
/// it is a copy of, or of what it is computed from element by element. Copies within the same
/// memory become handovers.
void place_in_place(Plan& plan);

}  // namespace taper::detail::schedule
