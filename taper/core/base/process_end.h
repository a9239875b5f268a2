#pragma once

// Other libraries destroy their static objects while the process ends, and the host may still
// compute after that, in a destructor of its own.

namespace taper::detail {

/// Call this before each use of such a library.
void watch_for_process_end();

/// Whether the process is exiting, so that such libraries must not be called.
bool is_process_ending();

}  // namespace taper::detail
