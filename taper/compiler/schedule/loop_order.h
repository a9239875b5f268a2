#pragma once

#include "taper/compiler/schedule/stage.h"

namespace taper::detail::schedule {

/// Gives a stage the loops that suit its accesses: split where an index divides a loop's symbol,
/// ordered as memory is, and merged where every index allows.
void arrange_loops(Stage& stage);

/// The same, but always in the order of the memory that one load or store reaches.
void arrange_loops_by(Stage& stage, const loop::Instruction& access);

}  // namespace taper::detail::schedule
