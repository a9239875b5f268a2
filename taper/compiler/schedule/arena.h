#pragma once

#include <vector>

#include "taper/compiler/schedule/plan.h"

namespace taper::detail::schedule {

/// Every buffer starts on a cache line, which is also the widest vector.
inline constexpr int64_t buffer_alignment = 64;

/// The start or the end of the lifetime of one block of the arena.
struct ArenaEvent {
  BufferId buffer = no_buffer;
  bool begins = false;
};

/// In the order of the steps. Buffers without elements have none. `kind` is Arena or Block.
std::vector<ArenaEvent> arena_events(const Plan& plan, BufferKind kind);

/// Gives each buffer in the arena or in a block an offset, reusing the memory of dead ones.
void plan_arena(Plan& plan);

}  // namespace taper::detail::schedule
