#pragma once

// The SVG pictures of `explain`. Their colours are in page_style.h.

#include "taper/compiler/debug/markup.h"
#include "taper/compiler/debug/measured_plan.h"

namespace taper::detail {

/// The steps from top to bottom, each a box around the operators fused into it, with lines to its
/// readers. The row of step 7 has the id `prefix` + "-7".
Markup draw_steps(const MeasuredPlan& plan, const std::string& prefix);

/// The arena's blocks, with time going right and addresses going up. Each links to its first step.
Markup draw_arena(const MeasuredPlan& plan, const std::string& prefix);

}  // namespace taper::detail
