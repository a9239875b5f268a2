#pragma once

#include "taper/compiler/schedule/plan.h"

namespace taper::detail::schedule {

/// Lets small elementwise launches that do not depend on each other start together, as an
/// optimizer's do, by moving each up beside an earlier one. Comes before the arena is planned.
void batch_launches(Plan& plan);

}  // namespace taper::detail::schedule
